# Every hart starts here, turns its floating-point unit on, and takes 2 kB of stack.
  .section .text.start
  .globl _start
_start:
  li t0, 0x2000
  csrs mstatus, t0
  csrr a0, mhartid
  li t0, 8
  bgeu a0, t0, park
  la sp, stacks_end
  slli t0, a0, 11
  sub sp, sp, t0
  la t0, trap
  csrw mtvec, t0
  call hart_main
park:
  wfi
  j park

  .balign 4
trap:
  tail on_trap
