// Package slurm is railyard as Slurm's Prolog, TaskProlog and Epilog, and what
// a job can learn of its allocation.
//
// The hooks of a node meet in a folder, the Spool. Root's hooks (Node) write a
// snapshot of the node there, and a lease for each job that runs on it. Each task
// (Task) reads those and the load of the running steps, has package rank choose its
// ports, and records the decision in its job's journal. Root passes the records on
// to the server unread. Summarize, Steps and Explain read them, and as a user wrote
// them, trust nothing in them.
package slurm
