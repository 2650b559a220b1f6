package umad

import (
	"testing"
	"unsafe"

	"github.com/weft-sm/weft/hw/mad"
)

// The figures are those of Linux's <rdma/ib_user_mad.h> and <rdma/rdma_user_ioctl.h>.
func TestLayoutsMatchTheKernel(t *testing.T) {
	var h header
	var r registration
	for name, pair := range map[string][2]uintptr{
		"IB_USER_MAD_REGISTER_AGENT2": {ioctlRegisterAgent2, 0xc0281b04},

		"ib_user_mad_hdr": {unsafe.Sizeof(h), 64},
		"id":              {unsafe.Offsetof(h.agent), 0},
		"status":          {unsafe.Offsetof(h.status), 4},
		"timeout_ms":      {unsafe.Offsetof(h.timeoutMS), 8},
		"retries":         {unsafe.Offsetof(h.retries), 12},
		"length":          {unsafe.Offsetof(h.length), 16},
		"qpn":             {unsafe.Offsetof(h.qp), 20},
		"qkey":            {unsafe.Offsetof(h.qKey), 24},
		"lid":             {unsafe.Offsetof(h.lid), 28},
		"sl":              {unsafe.Offsetof(h.sl), 30},
		"path_bits":       {unsafe.Offsetof(h.pathBits), 31},
		"grh_present":     {unsafe.Offsetof(h.grhPresent), 32},
		"gid_index":       {unsafe.Offsetof(h.gidIndex), 33},
		"hop_limit":       {unsafe.Offsetof(h.hopLimit), 34},
		"traffic_class":   {unsafe.Offsetof(h.trafficClass), 35},
		"gid":             {unsafe.Offsetof(h.gid), 36},
		"flow_label":      {unsafe.Offsetof(h.flowLabel), 52},
		"pkey_index":      {unsafe.Offsetof(h.pKeyIndex), 56},

		"ib_user_mad_reg_req2":   {unsafe.Sizeof(r), 40},
		"req.id":                 {unsafe.Offsetof(r.id), 0},
		"req.qpn":                {unsafe.Offsetof(r.qp), 4},
		"req.mgmt_class":         {unsafe.Offsetof(r.class), 8},
		"req.mgmt_class_version": {unsafe.Offsetof(r.classVersion), 9},
		"req.method_mask":        {unsafe.Offsetof(r.methods), 16},
		"req.rmpp_version":       {unsafe.Offsetof(r.rmppVersion), 36},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s: %#x, want %#x", name, pair[0], pair[1])
		}
	}
}

func TestAgentsClaimWhatAManagerAnswers(t *testing.T) {
	want := map[mad.Class]registration{
		mad.ClassDirected:    {class: 0x81, classVersion: 1, methods: [2]uint64{0xa6}},
		mad.ClassLIDRouted:   {class: 0x01, classVersion: 1, methods: [2]uint64{0xa6}},
		mad.ClassSA:          {class: 0x03, classVersion: 2, qp: 1, rmppVersion: 1, methods: [2]uint64{0x3c0006}},
		mad.ClassPerformance: {class: 0x04, classVersion: 1, qp: 1},
		mad.ClassCongestion:  {class: 0x21, classVersion: 2, qp: 1},
	}
	for _, a := range managerAgents {
		if got := *a.registration(); got != want[a.class] {
			t.Errorf("%s agent: %+v, want %+v", a.name, got, want[a.class])
		}
		delete(want, a.class)
	}
	if len(want) > 0 {
		t.Errorf("not registered: %v", want)
	}
}
