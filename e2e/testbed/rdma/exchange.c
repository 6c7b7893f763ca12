/* exchange [PATTERN BYTES COUNT]... runs a round for each three arguments.
 *
 * Every rank of the job's lower half sends COUNT messages of BYTES to each of
 * its peers in the upper half, all at once; then the upper half sends as much
 * back. With one direction at a time, the ceiling is the sum of the rails' rates.
 * The PATTERN "pairs" gives rank r the one peer r + size/2, and "all" the whole other half.
 *
 * A round checks every byte and prints the payload bandwidth of the whole job.
 * FINALIZE_SECONDS ends a rank that hangs in MPI_Finalize, as MPICH over UCX can here.
 * The exit status is 1 for wrong data and 2 for wrong arguments. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct round {
	int first_peer, peers, bytes, count;
};

static int rank, size;

static void fail(const char *why) {
	fprintf(stderr, "exchange: %s\n", why);
	MPI_Abort(MPI_COMM_WORLD, 2);
}

static struct round parse_round(char **words) {
	int half = size / 2, all = !strcmp(words[0], "all");
	struct round r = {(rank + half) % size, 1, atoi(words[1]), atoi(words[2])};
	if ((!all && strcmp(words[0], "pairs")) || r.bytes < 1 || r.count < 1)
		fail("a round is pairs or all, then BYTES and COUNT");
	if (all) {
		r.first_peer = rank < half ? half : 0;
		r.peers = half;
	}
	return r;
}

static char filling(int from, int to, int number) { return 1 + (31 * from + 7 * to + number) % 127; }

/* Messages take the peers in turn, each rank starting at another. */
static int peer_of(struct round r, int message) { return r.first_peer + (rank + message) % r.peers; }

/* run returns the seconds that a round took, and sets *wrong if a message came damaged. */
static double run(struct round r, int *wrong) {
	int messages = r.peers * r.count;
	size_t bytes = r.bytes;
	char *out = calloc(messages, bytes), *in = calloc(messages, bytes);
	MPI_Request *sends = calloc(messages, sizeof *sends), *receives = calloc(messages, sizeof *receives);
	if (!out || !in || !sends || !receives) fail("out of memory");
	for (int m = 0; m < messages; m++) {
		memset(out + m * bytes, filling(rank, peer_of(r, m), m / r.peers), bytes);
		MPI_Irecv(in + m * bytes, r.bytes, MPI_BYTE, peer_of(r, m), 0, MPI_COMM_WORLD, &receives[m]);
	}

	MPI_Barrier(MPI_COMM_WORLD);
	double start = MPI_Wtime();
	for (int turn = 0; turn < 2; turn++) {
		int sending = turn == (rank >= size / 2);
		for (int m = 0; sending && m < messages; m++)
			MPI_Isend(out + m * bytes, r.bytes, MPI_BYTE, peer_of(r, m), 0, MPI_COMM_WORLD, &sends[m]);
		MPI_Waitall(messages, sending ? sends : receives, MPI_STATUSES_IGNORE);
		MPI_Barrier(MPI_COMM_WORLD);
	}
	double seconds = MPI_Wtime() - start;
	/* A rank can leave the first barrier late, its message queued behind others' data, so the longest time counts. */
	MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

	for (int m = 0; m < messages; m++) {
		memset(out, filling(peer_of(r, m), rank, m / r.peers), bytes);
		*wrong |= memcmp(in + m * bytes, out, bytes) != 0;
	}
	MPI_Allreduce(MPI_IN_PLACE, wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	free(out), free(in), free(sends), free(receives);
	return seconds;
}

int main(int argc, char **argv) {
	char *usual[] = {argv[0], "pairs", "262144", "8"};
	int wrong = 0;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc == 1) argc = 4, argv = usual;
	if (size % 2 || argc % 3 != 1) fail("run an even number of ranks, as exchange [pairs|all BYTES COUNT]...");
	for (char **words = argv + 1; words < argv + argc; words += 3) {
		struct round r = parse_round(words);
		/* Open the connections before the clock starts. */
		run((struct round){r.first_peer, r.peers, 1, 4}, &wrong);
		double seconds = run(r, &wrong);
		if (rank == 0)
			printf("pattern=%s bytes=%d count=%d seconds=%.2f mbit=%.2f data=%s\n", words[0], r.bytes, r.count, seconds,
			       8e-6 * r.bytes * r.count * r.peers * size / seconds, wrong ? "WRONG" : "ok");
	}
	fflush(stdout);
	if (getenv("FINALIZE_SECONDS")) alarm(atoi(getenv("FINALIZE_SECONDS")));
	MPI_Finalize();
	return wrong;
}
