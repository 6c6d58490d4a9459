"""Workers behind nginx, which hangs up on a connection that is quiet for `proxy_timeout`."""

import pytest
from support import nginx
from support.credentials import saved
from support.processes import free_address

from byzmd.common.credentials.cluster import Cluster

pytestmark = pytest.mark.skipif(not nginx.IS_INSTALLED, reason="needs nginx's stream module")


@pytest.mark.slow
def test_pings_hold_a_quiet_connection_and_a_cut_one_comes_back(spawn, tmp_path):
    listen = free_address()
    with nginx.nginx(tmp_path, listen, "proxy_timeout 2s;") as (outside, _):
        cluster = Cluster.create(tmp_path / "cluster", outside)
        for invite in cluster.invite(["pings", "quiet", "last"]):
            saved(invite, tmp_path)
        pings = spawn("worker --invite pings.invite --keepalive 0.2")
        pings.wait_for("a forwarded port with no master behind it")
        master = spawn(f"master --listen {listen} --workers 3 --rounds 20 --json")
        pings.wait_for("joined")
        quiet = spawn("worker --invite quiet.invite")
        quiet.wait_for("the connection broke")
        last = spawn("worker --invite last.invite")
        assert master.result()["workers"] == 3
        assert all("finished after 20 rounds" in one.wait().log for one in (pings, quiet, last))
        assert "broke" not in pings.log
