package server_test

import (
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.UseOwnFiles()
	m.Run()
}
