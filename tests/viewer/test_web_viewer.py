import threading

import msgspec
import viser
from websockets.sync.client import connect

from separation.hardware.robot_config import load_bundled_robot
from separation.registry import find_task
from separation.viewer import web_viewer


def test_web_viewer_share_url_request_opens_no_tunnel(monkeypatch):
    tunnels, answered = [], threading.Event()
    # Stub the tunnel, so that nothing leaves this machine even if the test fails.
    monkeypatch.setattr(viser._viser, "ViserTunnel", lambda *address: tunnels.append(address))
    request = web_viewer._Server.request_share_url

    def handle_request(server):
        try:
            request(server)
        finally:
            answered.set()

    monkeypatch.setattr(web_viewer._Server, "request_share_url", handle_request)
    viewer = web_viewer.WebViewer(
        find_task("regrasp").create_renderer(load_bundled_robot("regrasp")).camera
    )
    address, protocol = viewer.url.replace("http", "ws"), f"viser-v{viser.__version__}"
    try:
        with connect(address, subprotocols=[protocol], proxy=None, max_size=None) as client:
            client.send(msgspec.msgpack.encode({"type": "ShareUrlRequest"}))
            assert answered.wait(30), "viser no longer takes the request to that method"
    finally:
        viewer.close()
    assert tunnels == []
