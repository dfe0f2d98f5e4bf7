/* Default handlers for the interrupts in `board.rs`. These programs use none. */
