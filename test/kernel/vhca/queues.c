// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
/* Datagram queue pairs for kernel clients. With no DMA device, addresses are kernel pointers. */
#include "vhca.h"

#define MULTICAST_QP 0xffffff
#define FIRST_DATAGRAM_QP 2
#define GRH_VERSION 6
#define GRH_NEXT_HEADER 0x1b

/* A work request: first on its QP if it is a receive, then on its CQ. */
struct work {
	struct list_head list;
	struct ib_wc wc;
	struct ib_sge buffer;
};

struct vhca_cq {
	struct ib_cq ib;
	struct list_head done;
	bool armed;
};

struct vhca_qp {
	struct ib_qp ib;
	struct list_head list;
	struct list_head receives;
	struct list_head groups;
	enum ib_qp_state state;
	u32 qkey;
	u16 pkey_index;
};

struct vhca_ah {
	struct ib_ah ib;
	struct rdma_ah_attr attr;
	struct vhca_header header;
};

struct vhca_pd {
	struct ib_pd ib;
};

struct group {
	struct list_head list;
	union ib_gid gid;
};

#define to_cq(p) container_of(p, struct vhca_cq, ib)
#define to_qp(p) container_of(p, struct vhca_qp, ib)
#define to_ah(p) container_of(p, struct vhca_ah, ib)
#define lock_of(object) (&to_vhca((object)->device)->lock)

/* Frees the work of one QP, or of all. */
static void discard(struct list_head *works, struct ib_qp *qp)
{
	struct work *work, *next;

	list_for_each_entry_safe(work, next, works, list) {
		if (!qp || work->wc.qp == qp) {
			list_del(&work->list);
			kfree(work);
		}
	}
}

/* Needs the lock. The handlers of ib_mad and IPoIB only schedule their polling. */
static void complete_work(struct ib_cq *ib, struct work *work, enum ib_wc_status status)
{
	struct vhca_cq *cq = to_cq(ib);

	work->wc.status = status;
	list_move_tail(&work->list, &cq->done);
	if (cq->armed && ib->comp_handler) {
		cq->armed = false;
		ib->comp_handler(ib, ib->cq_context);
	}
}

static struct work *new_work(struct ib_qp *qp, u64 id, enum ib_wc_opcode opcode)
{
	struct work *work = kzalloc(sizeof(*work), GFP_ATOMIC);

	if (work) {
		INIT_LIST_HEAD(&work->list);
		work->wc = (struct ib_wc){ .wr_id = id, .qp = qp, .opcode = opcode, .port_num = 1 };
	}
	return work;
}

static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr, struct ib_udata *udata)
{
	INIT_LIST_HEAD(&to_cq(cq)->done);
	cq->cqe = attr->cqe;
	return 0;
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	discard(&to_cq(cq)->done, NULL);
	return 0;
}

static int poll_cq(struct ib_cq *cq, int limit, struct ib_wc *wc)
{
	unsigned long flags;
	struct work *work;
	int n = 0;

	spin_lock_irqsave(lock_of(cq), flags);
	while (n < limit && (work = list_first_entry_or_null(&to_cq(cq)->done, struct work, list))) {
		wc[n++] = work->wc;
		list_del(&work->list);
		kfree(work);
	}
	spin_unlock_irqrestore(lock_of(cq), flags);
	return n;
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags request)
{
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(lock_of(cq), flags);
	to_cq(cq)->armed = true;
	missed = !list_empty(&to_cq(cq)->done);
	spin_unlock_irqrestore(lock_of(cq), flags);
	return missed && (request & IB_CQ_REPORT_MISSED_EVENTS);
}

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	struct vhca *hca = to_vhca(ib->device);
	struct vhca_qp *qp = to_qp(ib);

	if (attr->qp_type != IB_QPT_SMI && attr->qp_type != IB_QPT_GSI && attr->qp_type != IB_QPT_UD)
		return -EOPNOTSUPP;
	INIT_LIST_HEAD(&qp->receives);
	INIT_LIST_HEAD(&qp->groups);
	spin_lock_irq(&hca->lock);
	if (attr->qp_type == IB_QPT_UD)
		ib->qp_num = FIRST_DATAGRAM_QP + hca->next_qp++;
	else
		ib->qp_num = attr->qp_type == IB_QPT_GSI;
	list_add(&qp->list, &hca->qps);
	spin_unlock_irq(&hca->lock);
	return 0;
}

static void apply_state(struct vhca_qp *qp)
{
	struct work *work, *next;

	if (qp->state == IB_QPS_ERR) {
		list_for_each_entry_safe(work, next, &qp->receives, list)
			complete_work(qp->ib.recv_cq, work, IB_WC_WR_FLUSH_ERR);
	} else if (qp->state == IB_QPS_RESET) {
		discard(&qp->receives, NULL);
		discard(&to_cq(qp->ib.recv_cq)->done, &qp->ib);
		discard(&to_cq(qp->ib.send_cq)->done, &qp->ib);
	}
}

static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct vhca_qp *qp = to_qp(ib);

	spin_lock_irq(lock_of(ib));
	if (mask & IB_QP_QKEY)
		qp->qkey = attr->qkey;
	if (mask & IB_QP_PKEY_INDEX)
		qp->pkey_index = attr->pkey_index;
	if (mask & IB_QP_STATE) {
		qp->state = attr->qp_state;
		apply_state(qp);
	}
	spin_unlock_irq(lock_of(ib));
	return 0;
}

static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	struct vhca_qp *qp = to_qp(ib);

	spin_lock_irq(lock_of(ib));
	list_del(&qp->list);
	qp->state = IB_QPS_RESET;
	apply_state(qp);
	spin_unlock_irq(lock_of(ib));
	return 0;
}

static struct group *find_group(struct vhca_qp *qp, const void *gid)
{
	struct group *group;

	list_for_each_entry(group, &qp->groups, list)
		if (!memcmp(&group->gid, gid, sizeof(group->gid)))
			return group;
	return NULL;
}

static int attach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	struct group *group = kmalloc(sizeof(*group), GFP_KERNEL);

	if (!group)
		return -ENOMEM;
	group->gid = *gid;
	spin_lock_irq(lock_of(qp));
	list_add(&group->list, &to_qp(qp)->groups);
	spin_unlock_irq(lock_of(qp));
	return 0;
}

static int detach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	struct group *group;

	spin_lock_irq(lock_of(qp));
	group = find_group(to_qp(qp), gid);
	if (group)
		list_del(&group->list);
	spin_unlock_irq(lock_of(qp));
	kfree(group);
	return group ? 0 : -EINVAL;
}

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	const struct rdma_ah_attr *attr = init->ah_attr;
	const struct ib_global_route *route = rdma_ah_read_grh(attr);
	struct vhca_header *header = &to_ah(ah)->header;

	to_ah(ah)->attr = *attr;
	header->peer_lid = rdma_ah_get_dlid(attr);
	header->sl = rdma_ah_get_sl(attr);
	header->path_bits = rdma_ah_get_path_bits(attr);
	header->has_grh = rdma_ah_get_ah_flags(attr) & IB_AH_GRH;
	if (header->has_grh) {
		struct ib_grh grh = {
			.version_tclass_flow = cpu_to_be32(GRH_VERSION << 28 | route->traffic_class << 20 | route->flow_label),
			.next_hdr = GRH_NEXT_HEADER,
			.hop_limit = route->hop_limit,
			.sgid = route->sgid_attr->gid,
			.dgid = route->dgid,
		};

		memcpy(header->grh, &grh, sizeof(grh));
	}
	return 0;
}

/* The core matches a response to its request by this. */
static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ah)->attr;
	attr->grh.sgid_attr = NULL;
	return 0;
}

static int send_one(struct vhca_qp *qp, const struct ib_ud_wr *request)
{
	const struct ib_send_wr *wr = &request->wr;
	struct vhca_message *message;
	unsigned long flags;
	struct work *work;
	size_t size = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++)
		size += wr->sg_list[i].length;
	if (wr->opcode != IB_WR_SEND || size > VHCA_MAX_PAYLOAD)
		return -EINVAL;
	work = new_work(&qp->ib, wr->wr_id, IB_WC_SEND);
	message = vhca_new_message(VHCA_PACKET, size);
	if (!work || !message) {
		kfree(work);
		kfree(message);
		return -ENOMEM;
	}
	for (i = 0, size = 0; i < wr->num_sge; size += wr->sg_list[i++].length)
		memcpy(message->payload + size, (void *)wr->sg_list[i].addr, wr->sg_list[i].length);
	message->header = to_ah(request->ah)->header;
	message->header.pkey_index = qp->ib.qp_type == IB_QPT_UD ? qp->pkey_index : request->pkey_index;
	message->header.dest_qp = request->remote_qpn;
	message->header.source_qp = qp->ib.qp_num;
	message->header.qkey = request->remote_qkey & IB_QP_SET_QKEY ? qp->qkey : request->remote_qkey;
	vhca_transmit(to_vhca(qp->ib.device), message);

	/* Both ib_mad and IPoIB ask for every completion. */
	spin_lock_irqsave(lock_of(&qp->ib), flags);
	complete_work(qp->ib.send_cq, work, IB_WC_SUCCESS);
	spin_unlock_irqrestore(lock_of(&qp->ib), flags);
	return 0;
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	int err = 0;

	for (; wr && !err; wr = wr->next) {
		*bad = wr;
		err = send_one(to_qp(qp), ud_wr(wr));
	}
	return err;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	unsigned long flags;
	struct work *work;

	for (; wr; wr = wr->next) {
		*bad = wr;
		if (wr->num_sge != 1)
			return -EINVAL;
		work = new_work(qp, wr->wr_id, IB_WC_RECV);
		if (!work)
			return -ENOMEM;
		work->buffer = *wr->sg_list;
		spin_lock_irqsave(lock_of(qp), flags);
		list_add_tail(&work->list, &to_qp(qp)->receives);
		if (to_qp(qp)->state == IB_QPS_ERR)
			apply_state(to_qp(qp));
		spin_unlock_irqrestore(lock_of(qp), flags);
	}
	return 0;
}

static bool accepts(struct vhca_qp *qp, const struct vhca_header *header)
{
	if (qp->state != IB_QPS_RTR && qp->state != IB_QPS_RTS)
		return false;
	if (qp->ib.qp_type == IB_QPT_UD && (header->qkey != qp->qkey || header->pkey_index != qp->pkey_index))
		return false;
	if (header->dest_qp == MULTICAST_QP)
		return header->has_grh && find_group(qp, header->grh + offsetof(struct ib_grh, dgid));
	return header->dest_qp == qp->ib.qp_num;
}

void vhca_receive(struct vhca *hca, const struct vhca_header *header, const u8 *payload, size_t size)
{
	struct vhca_qp *qp;
	struct work *work;

	/* Enabling bottom halves again runs IPoIB's polling, as the end of an interrupt would. */
	local_bh_disable();
	spin_lock_irq(&hca->lock);
	list_for_each_entry(qp, &hca->qps, list) {
		work = list_first_entry_or_null(&qp->receives, struct work, list);
		if (!work || !accepts(qp, header) || sizeof(header->grh) + size > work->buffer.length)
			continue;
		memcpy((void *)work->buffer.addr, header->grh, sizeof(header->grh));
		memcpy((void *)work->buffer.addr + sizeof(header->grh), payload, size);
		work->wc.byte_len = sizeof(header->grh) + size;
		work->wc.wc_flags = header->has_grh ? IB_WC_GRH : 0;
		work->wc.src_qp = header->source_qp;
		work->wc.slid = header->peer_lid;
		work->wc.sl = header->sl;
		work->wc.dlid_path_bits = header->path_bits;
		work->wc.pkey_index = header->pkey_index;
		complete_work(qp->ib.recv_cq, work, IB_WC_SUCCESS);
	}
	spin_unlock_irq(&hca->lock);
	local_bh_enable();
}

/* The core insists on these verbs, but datagram clients need no state behind them. */

static int accept_pd(struct ib_pd *pd, struct ib_udata *udata) { return 0; }
static int destroy_ah(struct ib_ah *ah, u32 flags) { return 0; }
static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata) { return -EOPNOTSUPP; }
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access) { return ERR_PTR(-EOPNOTSUPP); }

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address, int access, struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

const struct ib_device_ops vhca_queue_ops = {
	.alloc_pd = accept_pd,
	.dealloc_pd = accept_pd,
	.get_dma_mr = get_dma_mr,
	.reg_user_mr = reg_user_mr,
	.dereg_mr = dereg_mr,
	.create_ah = create_ah,
	.create_user_ah = create_ah,
	.query_ah = query_ah,
	.destroy_ah = destroy_ah,
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.destroy_qp = destroy_qp,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
	.post_send = post_send,
	.post_recv = post_recv,
	INIT_RDMA_OBJ_SIZE(ib_pd, vhca_pd, ib),
	INIT_RDMA_OBJ_SIZE(ib_ah, vhca_ah, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, vhca_cq, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, vhca_qp, ib),
};
