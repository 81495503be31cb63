/* Code and constants are in flash. RAM has the variables at its bottom, the stack at its top, and no heap. */
MEMORY
{
  flash (rx) : ORIGIN = 0x00000000, LENGTH = flash_size
  ram (rw) : ORIGIN = 0x20000000, LENGTH = ram_size
}

ENTRY(reset)
flash_start = ORIGIN(flash);
stack_top = ORIGIN(ram) + LENGTH(ram);

SECTIONS
{
  .text : {
    LONG(stack_top)
    KEEP(*(.vectors))
    *(.text .text.*)
  } > flash

  .rodata : {
    *(.rodata .rodata.*)
    . = ALIGN(4);
    constructors_start = .;
    KEEP(*(SORT(.init_array.*) .init_array))
    constructors_end = .;
  } > flash

  .data : ALIGN(4) {
    data_start = .;
    *(.data .data.*)
    . = ALIGN(4);
    data_end = .;
  } > ram AT > flash
  data_source = LOADADDR(.data);
  flash_end = data_source + SIZEOF(.data);

  .bss (NOLOAD) : {
    *(.bss .bss.* COMMON)
    . = ALIGN(4);
    bss_end = .;
  } > ram

  /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
