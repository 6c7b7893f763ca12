package store

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/internal/registry/store/internal/ledger"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement"
)

// expireEvery is how often expired plans are deleted while no new ones come.
const expireEvery = time.Minute

// boltPlans keeps plans by ID, and so in order of age.
type boltPlans struct {
	file   *boltFile
	writes *group[[]ledger.Encoded]
	ledger ledger.Ledger
	// listing is held while the ledger lists plans that are not yet committed.
	listing sync.Mutex
}

func (p *boltPlans) describe(dir string) *boltFile {
	return &boltFile{
		path:    filepath.Join(dir, plansFileName),
		buckets: []bucket{{name: PlanHeaders, load: p.ledger.Load}, {name: Plans}},
		ifMoved: "lose only past plans",
	}
}

func (p *boltPlans) start(file *boltFile) {
	p.file, p.writes = file, startGroup(p.commit)
	p.writes.every(expireEvery, func() {
		_ = p.writes.submit(context.Background(), nil) // The next plan reports a bad disk.
	})
}

func (p *boltPlans) stop() error {
	p.writes.stop()
	return p.file.db.Close()
}

func (p *boltPlans) PutPlan(ctx context.Context, plan *placement.Plan) error {
	encoded, err := p.ledger.Encode(plan, time.Now())
	if err != nil {
		return err
	}
	return p.writes.submit(ctx, []ledger.Encoded{encoded})
}

// commit adds plans and deletes those that must make way, in one step.
func (p *boltPlans) commit(writes [][]ledger.Encoded) error {
	p.listing.Lock()
	defer p.listing.Unlock()
	plans := slices.Concat(writes...)
	for _, plan := range plans {
		p.ledger.Add(plan.Header)
	}
	surplus := p.ledger.Surplus(p.ledger.KeptSince(time.Now()))
	if len(plans)+len(surplus) == 0 {
		return nil
	}
	err := p.file.write(func(tx *bolt.Tx) error { return writePlans(tx, plans, surplus) })
	if err != nil {
		for _, plan := range plans {
			p.ledger.Remove(plan.Header.ID)
		}
		return err
	}
	p.ledger.Remove(surplus...)
	return nil
}

func writePlans(tx *bolt.Tx, plans []ledger.Encoded, surplus []string) error {
	for _, plan := range plans {
		id := plan.Header.ID
		if err := errors.Join(put(tx, Plans, id, plan.PlanData), put(tx, PlanHeaders, id, plan.HeaderData)); err != nil {
			return err
		}
	}
	for _, id := range surplus {
		if err := errors.Join(remove(tx, Plans, id), remove(tx, PlanHeaders, id)); err != nil {
			return err
		}
	}
	return nil
}

func (p *boltPlans) Plan(_ context.Context, id string) (*placement.Plan, error) {
	if !p.ledger.Has(id, time.Now()) {
		return nil, nil
	}
	data, err := p.file.get(Plans, id)
	if data == nil {
		return nil, err
	}
	return stored.DecodePlan(data)
}
