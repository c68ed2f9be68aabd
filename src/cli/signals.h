// Ctrl-C, SIGTERM and a closed terminal.
#pragma once

namespace headway::cli {

// At first, a signal ends the program at once: there is nothing to save.
void install_signal_handlers();

// From here on, a signal only makes `interrupt_requested` true.
void defer_interrupts();
bool interrupt_requested();
void stop_deferring_interrupts();

}  // namespace headway::cli
