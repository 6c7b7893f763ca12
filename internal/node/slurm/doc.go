// Package slurm is railyard as Slurm's Prolog, TaskProlog and Epilog, and what
// a job can learn of its allocation.
//
// The hooks of a node meet in its Spool. Root writes a snapshot of the node and
// a lease for each job there (Node). Each task reads them, chooses its ports and
// notes what it did in two files of its job, the claim and the journal (Task).
// Root passes those two on to the service unread, and decides nothing by them.
// Whoever asks about a job reads them, trusting nothing (Summarize, Explain).
package slurm
