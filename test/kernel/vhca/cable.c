// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
/* The character device. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "vhca.h"

#define MAX_OUTBOX 65536

struct vhca_message *vhca_new_message(enum vhca_kind kind, size_t payload_size)
{
	struct vhca_message *message = kzalloc(struct_size(message, payload, payload_size), GFP_ATOMIC);

	if (message) {
		message->header.kind = kind;
		message->payload_size = payload_size;
	}
	return message;
}

/* Takes over the message. Like a link, it may lose it. */
void vhca_transmit(struct vhca *hca, struct vhca_message *message)
{
	unsigned long flags;

	spin_lock_irqsave(&hca->lock, flags);
	if (!hca->unplugged && hca->outbox_length < MAX_OUTBOX) {
		list_add_tail(&message->list, &hca->outbox);
		hca->outbox_length++;
		message = NULL;
	}
	spin_unlock_irqrestore(&hca->lock, flags);
	kfree(message);
	wake_up_interruptible(&hca->readable);
}

static struct vhca_message *next_message(struct vhca *hca)
{
	struct vhca_message *message;

	spin_lock_irq(&hca->lock);
	message = list_first_entry_or_null(&hca->outbox, struct vhca_message, list);
	if (message) {
		list_del(&message->list);
		hca->outbox_length--;
	}
	spin_unlock_irq(&hca->lock);
	return message;
}

/* Never blocks: readers poll. */
static ssize_t cable_read(struct file *file, char __user *buffer, size_t count, loff_t *position)
{
	const size_t header_size = sizeof(struct vhca_header);
	struct vhca_message *message;
	ssize_t result;

	if (count < header_size + VHCA_MAX_PAYLOAD)
		return -EINVAL;
	message = next_message(file->private_data);
	if (!message)
		return -EAGAIN;
	result = header_size + message->payload_size;
	if (copy_to_user(buffer, &message->header, header_size) ||
	    copy_to_user(buffer + header_size, message->payload, message->payload_size))
		result = -EFAULT;
	kfree(message);
	return result;
}

static int dispatch(struct vhca *hca, const struct vhca_header *header, const void *payload, size_t size)
{
	struct vhca_port port;

	if (header->kind == VHCA_PACKET) {
		vhca_receive(hca, header, payload, size);
	} else if (header->kind == VHCA_LOCAL_SMP && size == sizeof(struct ib_mad)) {
		vhca_answer_local_smp(hca, payload);
	} else if (header->kind == VHCA_PORT && size == offsetofend(struct vhca_port, grh_required)) {
		memcpy(&port, payload, size);
		return vhca_set_port(hca, &port);
	} else {
		return -EINVAL;
	}
	return 0;
}

static ssize_t cable_write(struct file *file, const char __user *buffer, size_t count, loff_t *position)
{
	struct vhca_header *header;
	int err;

	if (count < sizeof(*header) || count > sizeof(*header) + VHCA_MAX_PAYLOAD)
		return -EINVAL;
	header = memdup_user(buffer, count);
	if (IS_ERR(header))
		return PTR_ERR(header);
	err = dispatch(file->private_data, header, header + 1, count - sizeof(*header));
	kfree(header);
	return err ?: count;
}

static __poll_t cable_poll(struct file *file, poll_table *wait)
{
	struct vhca *hca = file->private_data;

	poll_wait(file, &hca->readable, wait);
	return EPOLLOUT | (READ_ONCE(hca->outbox_length) ? EPOLLIN : 0);
}

static int cable_open(struct inode *inode, struct file *file)
{
	struct vhca *hca = ib_alloc_device(vhca, ib);

	if (!hca)
		return -ENOMEM;
	spin_lock_init(&hca->lock);
	INIT_LIST_HEAD(&hca->qps);
	INIT_LIST_HEAD(&hca->outbox);
	init_waitqueue_head(&hca->readable);
	init_waitqueue_head(&hca->answered);
	mutex_init(&hca->one_local_smp);
	file->private_data = hca;
	return stream_open(inode, file);
}

static int cable_release(struct inode *inode, struct file *file)
{
	struct vhca *hca = file->private_data;
	struct vhca_message *message;

	spin_lock_irq(&hca->lock);
	hca->unplugged = true;
	spin_unlock_irq(&hca->lock);
	wake_up(&hca->answered);
	if (hca->registered)
		ib_unregister_device(&hca->ib);
	while ((message = next_message(hca)))
		kfree(message);
	ib_dealloc_device(&hca->ib);
	return 0;
}

static const struct file_operations cable_operations = {
	.owner = THIS_MODULE,
	.open = cable_open,
	.release = cable_release,
	.read = cable_read,
	.write = cable_write,
	.poll = cable_poll,
};

static struct miscdevice cable = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "vhca",
	.fops = &cable_operations,
};
module_misc_device(cable);

MODULE_DESCRIPTION("Virtual InfiniBand adapter for weft's tests");
MODULE_LICENSE("GPL");
