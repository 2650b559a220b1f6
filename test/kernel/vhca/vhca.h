/* SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0 */
/*
 * A virtual InfiniBand adapter with one port, for weft's tests inside a virtual machine.
 *
 * Each open file of /dev/vhca is one adapter, and the program that holds it plays the cable and
 * the firmware. A read or write is one message: a struct vhca_header, then its payload.
 * The first VHCA_PORT registers the adapter, and closing the file removes it.
 */
#ifndef VHCA_H
#define VHCA_H

#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>
#include <rdma/ib_verbs.h>

#define VHCA_MAX_PAYLOAD 4096
#define VHCA_PKEYS 32

enum vhca_kind {
	VHCA_PACKET,	/* both ways: a datagram */
	VHCA_LOCAL_SMP,	/* read: an SMP for the adapter itself; written: the response */
	VHCA_IS_SM,	/* read: one byte, the IsSM capability */
	VHCA_PORT,	/* written: a struct vhca_port */
};

struct vhca_header {
	u8 kind;
	u8 sl;
	u8 path_bits;
	u8 has_grh;
	u16 peer_lid;
	u16 pkey_index;	/* in this adapter's table */
	u32 dest_qp;
	u32 source_qp;
	u32 qkey;
	u8 grh[sizeof(struct ib_grh)];
};

struct vhca_port {
	char name[16];
	__be64 node_guid;
	__be64 port_guid;
	struct ib_port_info info;
	__be16 pkeys[VHCA_PKEYS];
	u32 reregister;	/* the last Set had ClientReregister */
	u32 grh_required;	/* a virtual port that shares its LID */
};

struct vhca_message {
	struct list_head list;
	size_t payload_size;
	struct vhca_header header;
	u8 payload[];
};

struct vhca {
	struct ib_device ib;
	bool registered;

	spinlock_t lock;	/* guards all below, and every QP and CQ */
	struct vhca_port port;
	struct list_head qps;
	u32 next_qp;
	struct list_head outbox;
	unsigned int outbox_length;
	wait_queue_head_t readable;
	bool unplugged;

	struct mutex one_local_smp;
	struct ib_mad *local_response;	/* where the awaited response goes */
	wait_queue_head_t answered;
};

static inline struct vhca *to_vhca(struct ib_device *ib)
{
	return container_of(ib, struct vhca, ib);
}

/* cable.c */
struct vhca_message *vhca_new_message(enum vhca_kind kind, size_t payload_size);
void vhca_transmit(struct vhca *hca, struct vhca_message *message);

/* device.c */
int vhca_set_port(struct vhca *hca, const struct vhca_port *port);
void vhca_answer_local_smp(struct vhca *hca, const struct ib_mad *response);

/* queues.c */
extern const struct ib_device_ops vhca_queue_ops;
void vhca_receive(struct vhca *hca, const struct vhca_header *header, const u8 *payload, size_t size);

#endif
