# Builds the genome firmware for 32-bit RISC-V: make -C firmware [OUT=FILE]
OUT ?= ../build/firmware.elf
CROSS ?= riscv64-unknown-elf-
CLANG_TIDY ?= clang-tidy-22

sources = $(wildcard *.cpp)
headers = $(wildcard *.hpp ../src/genome/portable/*.hpp) ../src/core/small_float.hpp
# Without fused multiply-adds, training gives the host's bits.
flags = -march=rv32imafc -mabi=ilp32f -std=c++20 -O2 -ffreestanding -ffp-contract=off \
        -fno-exceptions -fno-rtti -Wall -Wextra -Wshadow -Werror -I../src

# Scheduling and reassociation would spill the unrolled loops' registers.
$(OUT): start.S $(sources) $(headers) link.ld Makefile
	mkdir -p $(dir $@)
	$(CROSS)g++ $(flags) -mcmodel=medany -fno-schedule-insns -fno-tree-reassoc -Wstack-usage=1024 -nostdlib -T link.ld \
	    -Wl,--no-warn-rwx-segments start.S $(sources) -lgcc -o $@

lint:
	$(CLANG_TIDY) --quiet $(sources) -- --target=riscv32-unknown-elf $(flags)

.PHONY: lint
