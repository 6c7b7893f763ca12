package doctor

import (
	"context"
	"path/filepath"
	"time"

	"github.com/railyard-hpc/railyard/internal/program"
)

// AskBuild asks the ompi_info that belongs to an mpirun how its library was built.
// It returns nil if there is none, or if none answers before ctx ends.
func AskBuild(ctx context.Context, mpirun string) *Build {
	return Within(ctx, func() *Build {
		out, err := program.Run(ctx, "", filepath.Join(filepath.Dir(mpirun), "ompi_info"), "--parsable", "--all")
		if err != nil {
			return nil
		}
		return parseBuild(out.Stdout)
	})
}

// Within returns the result of work, or the zero T once ctx ends. Killing a
// program is not enough, as one that is stuck in a driver or on NFS does not die.
func Within[T any](ctx context.Context, work func() T) T {
	done := make(chan T, 1)
	go func() { done <- work() }()
	var result T
	select {
	case result = <-done:
	case <-ctx.Done():
		// Leave time for a program that can be killed to be so.
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
	}
	return result
}
