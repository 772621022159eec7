# The end of all the routines.
.Lend:
# This cannot move backward, so it fails the build if the code has outgrown `layout::RUNTIME`.
.org reprise_runtime + {RUNTIME_LEN}

.irp name, own_stack, save_flags, restore_flags, each_plain, store, load, save_register, refill, save_program, save_to_slot, load_from_slot, begin_call, begin_clock_read, abandon_clock_read, if_thread_clock, copy_time, call_as_asked, get_status_flags, try_pipe
    .purgem \name
.endr
.popsection
