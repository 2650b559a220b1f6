// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
/* The adapter's port, as the InfiniBand core sees it. */
#include <linux/module.h>

#include "vhca.h"

/* An SMP with the wrong M_Key gets no response. */
#define LOCAL_SMP_TIMEOUT HZ

static struct vhca_port current_port(struct ib_device *ib)
{
	struct vhca *hca = to_vhca(ib);
	struct vhca_port port;
	unsigned long flags;

	spin_lock_irqsave(&hca->lock, flags);
	port = hca->port;
	spin_unlock_irqrestore(&hca->lock, flags);
	return port;
}

static enum ib_port_state state_of(const struct vhca_port *port)
{
	return port->info.linkspeed_portstate & 0xf;
}

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.sys_image_guid = ib->node_guid,
		.kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
		.max_qp = 1024,
		.max_qp_wr = 16384,
		.max_send_sge = 2,
		.max_recv_sge = 1,
		.max_cq = 1024,
		.max_cqe = 65536,
		.max_pd = 1024,
		.max_ah = 65536,
		.max_mcast_grp = 1024,
		.max_pkeys = VHCA_PKEYS,
	};
	return 0;
}

static int query_port(struct ib_device *ib, u32 number, struct ib_port_attr *attr)
{
	struct vhca_port port = current_port(ib);
	const struct ib_port_info *info = &port.info;

	attr->state = state_of(&port);
	attr->phys_state = info->portphysstate_linkdown >> 4;
	attr->subnet_prefix = be64_to_cpu(info->gid_prefix);
	attr->lid = be16_to_cpu(info->lid);
	attr->lmc = info->mkeyprot_resv_lmc & 7;
	attr->sm_lid = be16_to_cpu(info->sm_lid);
	attr->sm_sl = info->neighbormtu_mastersmsl & 0xf;
	attr->port_cap_flags = be32_to_cpu(info->cap_mask);
	attr->max_mtu = info->inittypereply_mtucap & 0xf;
	attr->active_mtu = info->neighbormtu_mastersmsl >> 4;
	attr->active_width = info->link_width_active;
	attr->active_speed = info->linkspeedactive_enabled >> 4;
	attr->max_vl_num = info->vlcap_inittype >> 4;
	attr->subnet_timeout = info->clientrereg_resv_subnetto & 0x1f;
	attr->max_msg_sz = VHCA_MAX_PAYLOAD;
	attr->gid_tbl_len = 1;
	attr->pkey_tbl_len = VHCA_PKEYS;
	return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 number, struct ib_port_immutable *immutable)
{
	immutable->gid_tbl_len = 1;
	immutable->pkey_tbl_len = VHCA_PKEYS;
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
	if (current_port(ib).grh_required)
		immutable->core_cap_flags |= RDMA_CORE_CAP_IB_GRH_REQUIRED;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static int query_gid(struct ib_device *ib, u32 number, int index, union ib_gid *gid)
{
	struct vhca_port port = current_port(ib);

	gid->global.subnet_prefix = port.info.gid_prefix;
	gid->global.interface_id = port.port_guid;
	return 0;
}

static int query_pkey(struct ib_device *ib, u32 number, u16 index, u16 *pkey)
{
	if (index >= VHCA_PKEYS)
		return -EINVAL;
	*pkey = be16_to_cpu(current_port(ib).pkeys[index]);
	return 0;
}

static int modify_port(struct ib_device *ib, u32 number, int mask, struct ib_port_modify *change)
{
	struct vhca_message *message;

	if (!((change->set_port_cap_mask | change->clr_port_cap_mask) & IB_PORT_SM))
		return 0;
	message = vhca_new_message(VHCA_IS_SM, 1);
	if (!message)
		return -ENOMEM;
	message->payload[0] = !!(change->set_port_cap_mask & IB_PORT_SM);
	vhca_transmit(to_vhca(ib), message);
	return 0;
}

void vhca_answer_local_smp(struct vhca *hca, const struct ib_mad *response)
{
	spin_lock_irq(&hca->lock);
	if (hca->local_response && hca->local_response->mad_hdr.tid == response->mad_hdr.tid) {
		*hca->local_response = *response;
		hca->local_response = NULL;
	}
	spin_unlock_irq(&hca->lock);
	wake_up(&hca->answered);
}

/* Waits for the firmware, as real drivers do. */
static int ask_local_smp(struct vhca *hca, const struct ib_mad *request, struct ib_mad *response)
{
	struct vhca_message *message = vhca_new_message(VHCA_LOCAL_SMP, sizeof(*request));
	bool answered;

	if (!message)
		return IB_MAD_RESULT_FAILURE;
	memcpy(message->payload, request, sizeof(*request));
	response->mad_hdr.tid = request->mad_hdr.tid;

	mutex_lock(&hca->one_local_smp);
	WRITE_ONCE(hca->local_response, response);
	vhca_transmit(hca, message);
	wait_event_timeout(hca->answered, !READ_ONCE(hca->local_response) || READ_ONCE(hca->unplugged),
			   LOCAL_SMP_TIMEOUT);
	spin_lock_irq(&hca->lock);
	answered = !hca->local_response;
	hca->local_response = NULL;
	spin_unlock_irq(&hca->lock);
	mutex_unlock(&hca->one_local_smp);
	return IB_MAD_RESULT_SUCCESS | (answered ? IB_MAD_RESULT_REPLY : IB_MAD_RESULT_CONSUMED);
}

/*
 * The core offers the driver every MAD that arrives, each SMP of zero hops (with no GRH buffer),
 * and its own counter queries (with no completion). Of those that arrive, the fabric has
 * already answered all that firmware would.
 */
static int process_mad(struct ib_device *ib, int flags, u32 number, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	const struct ib_mad_hdr *header = &in->mad_hdr;

	if (!wc)
		return IB_MAD_RESULT_FAILURE;
	if (grh || header->attr_id == IB_SMP_ATTR_SM_INFO ||
	    (header->method != IB_MGMT_METHOD_GET && header->method != IB_MGMT_METHOD_SET))
		return IB_MAD_RESULT_SUCCESS;
	return ask_local_smp(to_vhca(ib), in, out);
}

static const struct ib_device_ops port_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.query_device = query_device,
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.modify_port = modify_port,
	.process_mad = process_mad,
};

static int register_adapter(struct vhca *hca)
{
	char name[sizeof(hca->port.name)];
	int err;

	strscpy(name, hca->port.name, sizeof(name));
	hca->ib.node_type = RDMA_NODE_IB_CA;
	hca->ib.node_guid = hca->port.node_guid;
	hca->ib.phys_port_cnt = 1;
	hca->ib.num_comp_vectors = 1;
	ib_set_device_ops(&hca->ib, &port_ops);
	ib_set_device_ops(&hca->ib, &vhca_queue_ops);
	err = ib_register_device(&hca->ib, name, NULL);
	hca->registered = !err;
	return err;
}

static void announce(struct vhca *hca, bool happened, enum ib_event_type type)
{
	struct ib_event event = { .device = &hca->ib, .element.port_num = 1, .event = type };

	if (happened)
		ib_dispatch_event(&event);
}

int vhca_set_port(struct vhca *hca, const struct vhca_port *port)
{
	struct vhca_port old;
	bool was_active, active = state_of(port) == IB_PORT_ACTIVE;

	spin_lock_irq(&hca->lock);
	old = hca->port;
	hca->port = *port;
	spin_unlock_irq(&hca->lock);
	if (!hca->registered)
		return register_adapter(hca);

	was_active = state_of(&old) == IB_PORT_ACTIVE;
	announce(hca, was_active && !active, IB_EVENT_PORT_ERR);
	announce(hca, old.info.gid_prefix != port->info.gid_prefix, IB_EVENT_GID_CHANGE);
	announce(hca, memcmp(old.pkeys, port->pkeys, sizeof(old.pkeys)), IB_EVENT_PKEY_CHANGE);
	announce(hca, old.info.lid != port->info.lid, IB_EVENT_LID_CHANGE);
	announce(hca, old.info.sm_lid != port->info.sm_lid, IB_EVENT_SM_CHANGE);
	announce(hca, port->reregister, IB_EVENT_CLIENT_REREGISTER);
	announce(hca, !was_active && active, IB_EVENT_PORT_ACTIVE);
	return 0;
}
