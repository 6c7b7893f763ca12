/* Loading this module marks the soft-RoCE packets of a process that is bound to
 * other sockets than the rail's, so that they wait in the slower class of `limit`. */
#include <linux/ip.h>
#include <linux/module.h>
#include <linux/netfilter_ipv4.h>
#include <linux/udp.h>
#include <rdma/ib_verbs.h>

#define FAR_CLASS TC_H_MAKE(1 << 16, 3)

static unsigned int mark_far(void *unused, struct sk_buff *skb, const struct nf_hook_state *state)
{
	struct sock *sk = skb->sk;
	struct ib_qp *qp;
	int node;

	if (!sk || !sk->sk_kern_sock || ip_hdr(skb)->protocol != IPPROTO_UDP ||
	    udp_hdr(skb)->dest != htons(ROCE_V2_UDP_DPORT) || !state->out->dev.parent)
		return NF_ACCEPT;
	/* Each queue pair sends through a socket of its own, which points back at it. */
	qp = sk->sk_user_data;
	node = dev_to_node(state->out->dev.parent->parent);
	if (qp && qp->res.task && node != NUMA_NO_NODE && !cpumask_intersects(&qp->res.task->cpus_mask, cpumask_of_node(node)))
		skb->priority = FAR_CLASS;
	return NF_ACCEPT;
}

static const struct nf_hook_ops hook = {.hook = mark_far, .pf = NFPROTO_IPV4, .hooknum = NF_INET_POST_ROUTING};

static int __init rxe_far_init(void) { return nf_register_net_hook(&init_net, &hook); }

module_init(rxe_far_init);
MODULE_LICENSE("GPL");
