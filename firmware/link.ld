/* QEMU's virt machine has one RAM. These regions stand for the memories of the paper's chip. */
MEMORY {
  code (rx) : ORIGIN = 0x80000000, LENGTH = 256K
  /* The working area: every variable, buffer and stack. The link fails if they do not fit. */
  work (rw) : ORIGIN = 0x80040000, LENGTH = 128K
}

/* Slow memory, which the emulator fills before the start. */
job_flash = 0x80100000;
model_flash = 0x84000000;
/* Where rings are kept between training and search. */
ring_store = 0x88000000;

ENTRY(_start)

SECTIONS {
  .text : { KEEP(*(.text.start)) *(.text .text.*) *(.rodata .rodata.* .srodata .srodata.*) } > code
  /* Loading the program zeroes these. A board would need a start-up loop for that. */
  .data : { *(.data .data.* .sdata .sdata.*) } > work
  .bss : { *(.sbss .sbss.* .bss .bss.*) } > work
  .stacks (NOLOAD) : ALIGN(16) { . += 8 * 2048; stacks_end = .; } > work
  /DISCARD/ : { *(.eh_frame) }
}
