/* Arm's MPS2 board with the AN385 image, cut down to the size of a small microcontroller. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 64K
  RAM   : ORIGIN = 0x20000000, LENGTH = 32K
}
