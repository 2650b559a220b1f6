package actors

import (
	"cmp"
	"context"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/messages"
)

// This file is control.Tenants.

func (m *manager) Join(ctx context.Context, j tenant.Join) (tenant.Outcome, error) {
	guids := make([]uint64, len(j.Ports))
	for i, port := range j.Ports {
		guids[i] = port.GUID
	}
	return m.call(ctx, j.PKey, false, m.composer.Tenants.Join(j), &guids)
}

func (m *manager) Leave(ctx context.Context, pkey uint16, guids []uint64) (tenant.Outcome, error) {
	return m.call(ctx, pkey, true, m.composer.Tenants.Leave(pkey, guids), &guids)
}

func (m *manager) DeleteTenant(ctx context.Context, pkey uint16) (tenant.Outcome, error) {
	var guids []uint64
	return m.call(ctx, pkey, true, m.composer.Tenants.Delete(pkey, &guids), &guids)
}

func (m *manager) SetTenantQoS(ctx context.Context, pkey uint16, qos partition.QoS) error {
	_, err := m.call(ctx, pkey, false, m.composer.Tenants.SetQoS(pkey, qos), new([]uint64))
	return err
}

// call stores an edit of a tenant, and waits for the ports that it concerns, which the edit may name.
func (m *manager) call(ctx context.Context, pkey uint16, leaving bool, edit func(*shared.Tx) error, guids *[]uint64) (tenant.Outcome, error) {
	if err := tenant.CheckKey(m.policy.Load().Partitions, pkey, leaving); err != nil {
		return tenant.Outcome{}, err
	}
	if !m.shared.Leading() {
		return tenant.Outcome{}, shared.ErrNotMaster
	}
	swept, err := m.store(ctx, edit, func(done chan<- error) any { return messages.Stored{Multicast: leaving, Done: done} })
	if err != nil {
		return tenant.Outcome{}, err
	}
	_ = await(ctx, swept) // what is wrong elsewhere in the fabric is not this call's failure
	latest := *cmp.Or(m.published.Load(), new(publication))
	if early := ctx.Err() != nil; early || latest.net == nil { // its sweep may not have run
		latest.policy = m.policy.Load()
	}
	return tenant.Judge(latest.net, latest.policy.Partitions, pkey, *guids), nil
}
