/* An MPI library calls sched_yield while it waits. An emulated CPU that yields still
 * burns a real one, which the other ranks need; one that sleeps does not. */
#include <unistd.h>

int sched_yield(void) { return usleep(4000); }
