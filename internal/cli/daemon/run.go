package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/server"
)

func (f *servingFlags) serve(ctx context.Context, log *slog.Logger) error {
	// A reload that is asked for during start-up must not end the process.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	// What can be refused without touching the disk is refused first.
	options, err := f.serverOptions()
	if err != nil {
		return err
	}
	options.Log = log
	s, err := server.Open(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(f.run(ctx, s, log, hangUps), s.Close())
}

// run listens, and serves until ctx ends. Each hang-up reloads the site file and the certificates.
func (f *servingFlags) run(ctx context.Context, s *server.Server, log *slog.Logger, hangUps <-chan os.Signal) error {
	if f.metrics != "" {
		stop, err := serveMetrics(f.metrics, s.Metrics(), log)
		if err != nil {
			return err
		}
		defer stop()
	}
	addresses, err := f.addresses()
	if err != nil {
		return err
	}
	listeners := make([]net.Listener, len(addresses))
	for i, address := range addresses {
		if listeners[i], err = server.Listen(address.String()); err != nil {
			return err
		}
		defer listeners[i].Close()
	}
	for _, listener := range listeners {
		log.Info("serving", "network", listener.Addr().Network(), "address", listener.Addr().String())
	}
	defer log.Info("stopped")

	notify := func(state string) {
		if _, err := systemd.SdNotify(false, state); err != nil {
			log.Warn("cannot reach systemd", "error", err)
		}
	}
	notify(systemd.SdNotifyReady)
	go func() {
		for {
			select {
			case <-hangUps:
				notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
				s.Reload(f.readFiles)
				notify(systemd.SdNotifyReady)
			case <-ctx.Done():
				notify(systemd.SdNotifyStopping)
				return
			}
		}
	}()
	return s.Serve(ctx, listeners...)
}

func serveMetrics(address string, page http.Handler, log *slog.Logger) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fault.Unavailable.Errorf("cannot serve metrics: %w; name an address of this host and a free port", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", page)
	web := &http.Server{
		Handler: routes, MaxHeaderBytes: 16 << 10, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	log.Info("serving metrics", "address", listener.Addr().String())
	go func() { log.Debug("metrics stopped", "cause", web.Serve(listener)) }()
	return func() { web.Close() }, nil
}
