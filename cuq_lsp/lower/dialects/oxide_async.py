"""cuda-oxide's asynchronous copies, mbarriers and clusters, as the PTX that its backend emits for them."""

from cuq_lsp.lower.dialects.vendor import as_ptx
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.primitive import Call, Table

_LOAD = "cp.async.bulk.tensor.{}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
_MULTICAST = _LOAD.format(2) + ".multicast::cluster{} [$1], [$2, {{$3, $4}}], [$5], $6;"
_CANCEL = "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
_QUERY = "{{ .reg .b128 r; .reg .pred p; mov.b128 r, {{$1, $2}}; clusterlaunchcontrol.query_cancel.{}; }}"
_ONE_WAY_FENCE = "fence.proxy.async::generic.{}.sync_restrict::shared::{}.cluster;"
# For each axis: the name in `cuda_device`, the raw one, and the register.
_REGISTERS = (
    ("cluster_ctaid", "cluster_block_idx", "cluster_ctaid"),
    ("cluster_nctaid", "cluster_dim", "cluster_nctaid"),
    ("__cluster_idx", "cluster_idx", "clusterid"),
    ("__cluster_grid_dim", "cluster_grid_dim", "nclusterid"),
)


def _coordinates(axes: int) -> str:
    return "{" + ", ".join(f"${3 + axis}" for axis in range(axes)) + "}"


def _cluster_is(call: Call) -> None:
    if (call.amount(1), call.amount(2)) != (1, 1):
        raise Unmodelled("a cluster whose blocks do not lie along x")
    call.machine.cluster = call.amount(0)


_TEMPLATES = {
    **{
        f"cp_async_{cache}{zfill}_{size}": f"cp.async.{cache}.shared.global [$1], [$2], {size}{read};"
        for cache, size in (("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16))
        for zfill, read in (("", ""), ("_zfill", ", $3"))
    },
    "cp_async_commit_group": "cp.async.commit_group;",
    "cp_async_wait_group": "cp.async.wait_group $1;",
    "cp_async_wait_all": "cp.async.wait_all;",
    "cp_async_mbarrier_arrive_noinc*": "cp.async.mbarrier.arrive.noinc.shared.b64 [$1];",
    "cp_async_mbarrier_arrive*": "cp.async.mbarrier.arrive.shared.b64 [$1];",
    "mbarrier_init": "mbarrier.init.shared.b64 [$1], $2;",
    "mbarrier_inval": "mbarrier.inval.shared.b64 [$1];",
    "mbarrier_arrive": "mbarrier.arrive.shared.b64 $0, [$1];",
    "mbarrier_arrive_no_complete": "mbarrier.arrive.noComplete.shared.b64 _, [$1], 1;",
    "mbarrier_arrive_cluster": "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [$1];",
    "mbarrier_arrive_expect_tx": "mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 $0, [$1], $3;",
    "mbarrier_arrive_expect_tx_cluster": (
        "mbarrier.arrive.expect_tx.relaxed.cluster.shared::cta.b64 $0, [$1], $3;"
    ),
    "mbarrier_test_wait": "mbarrier.test_wait.shared.b64 $0, [$1], $2;",
    "mbarrier_try_wait": "mbarrier.try_wait.shared.b64 $0, [$1], $2;",
    "mbarrier_try_wait_parity": "mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2;",
    "mbarrier_try_wait_parity_cluster": (
        "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 $0, [$1], $2;"
    ),
    "fence_mbarrier_init_release_cluster": "fence.mbarrier_init.release.cluster;",
    "fence_proxy_async_shared_cta": "fence.proxy.async.shared::cta;",
    "fence_proxy_async_generic_release_shared_cta_cluster": _ONE_WAY_FENCE.format("release", "cta"),
    "fence_proxy_async_generic_acquire_shared_cluster_cluster": _ONE_WAY_FENCE.format("acquire", "cluster"),
    **{
        f"cp_async_bulk_tensor_{n}d_g2s": f"{_LOAD.format(n)} [$1], [$2, {_coordinates(n)}], [${3 + n}];"
        for n in range(1, 6)
    },
    **{
        f"cp_async_bulk_tensor_{n}d_s2g": (
            f"cp.async.bulk.tensor.{n}d.global.shared::cta.tile.bulk_group [$2, {_coordinates(n)}], [$1];"
        )
        for n in range(1, 6)
    },
    "cp_async_bulk_tensor_2d_g2s_multicast": _MULTICAST.format(""),
    "cp_async_bulk_tensor_2d_g2s_multicast_cg2": _MULTICAST.format(".cta_group::2"),
    "cp_async_bulk_commit_group": "cp.async.bulk.commit_group;",
    "cp_async_bulk_wait_group": "cp.async.bulk.wait_group $1;",
    "cp_async_bulk_wait_group_read": "cp.async.bulk.wait_group.read $1;",
    **{
        f"barrier_cluster_{half}{aligned}": f"barrier.cluster.{(half + aligned).replace('_', '.')};"
        for half in ("arrive", "arrive_relaxed", "wait")
        for aligned in ("", "_aligned")
    },
    # Older revisions give it no body.
    "cluster_sync": "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;",
    "map_shared_rank*": "{ .reg .u64 a; cvta.to.shared.u64 a, $1; mapa.shared::cluster.u64 $0, a, $2; }",
    "dsmem_read_u32": "{ .reg .u64 a; mapa.shared::cluster.u64 a, $1, $2; ld.shared::cluster.u32 $0, [a]; }",
    **{
        f"{name}{axis.upper()}": f"mov.u32 $0, %{register}.{axis};"
        for name, _, register in _REGISTERS
        for axis in "xyz"
    },
    "clc_try_cancel": f"{_CANCEL}.b128 [$1], [$2];",
    "clc_try_cancel_multicast": f"{_CANCEL}.multicast::cluster::all.b128 [$1], [$2];",
    "clc_query_is_canceled": _QUERY.format("is_canceled.pred.b128 p, r; selp.u32 $0, 1, 0, p"),
    **{
        f"clc_query_get_first_ctaid_{axis}": _QUERY.format(f"get_first_ctaid::{axis}.b32.b128 $0, r")
        for axis in "xyz"
    },
}
_RAW_REGISTERS = {
    **{f"{name}_{axis}": f"{register}.{axis}" for _, name, register in _REGISTERS for axis in "xyz"},
    "cluster_block_rank": "cluster_ctarank",
    "cluster_block_count": "cluster_nctarank",
}
PRIMITIVES: Table = {
    **{f"cuda_device::{name}": as_ptx(template) for name, template in _TEMPLATES.items()},
    **{
        f"cuda_intrinsics::sreg::{name}": as_ptx(f"mov.u32 $0, %{each};")
        for name, each in _RAW_REGISTERS.items()
    },
    "cuda_device::__cluster_config": _cluster_is,
}
