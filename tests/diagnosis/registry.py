"""registry.py LAYER: a mock registry on loopback, with one image, `lab`, that is made of this tar.

The image `private` is the same, behind the login ann with the password secret.
"""

import base64
import hashlib
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

LOGIN = "Basic " + base64.b64encode(b"ann:secret").decode()
BLOBS = {}


def stored(data):
    digest = "sha256:" + hashlib.sha256(data).hexdigest()
    BLOBS[digest] = data
    return {"digest": digest, "mediaType": "application/vnd.oci.image.layer.v1.tar"}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        shown = self.headers["Authorization"]
        if self.path == "/token":
            is_denied, body = False, b'{"token": "%s"}' % (b"ann" if shown == LOGIN else b"guest")
        else:
            is_denied = "/private/" in self.path and shown != "Bearer ann"
            body = BLOBS[self.path.rpartition("/")[2]]
        self.send_response(401 if is_denied else 200)
        if is_denied:
            self.send_header("WWW-Authenticate", 'Bearer realm="http://127.0.0.1:5000/token"')
        self.end_headers()
        if self.command == "GET" and not is_denied:
            self.wfile.write(body)

    do_HEAD = do_GET


config, layer = b'{"config": {"Env": ["PATH=/usr/bin"]}}', Path(sys.argv[1]).read_bytes()
BLOBS["latest"] = json.dumps({"config": stored(config), "layers": [stored(layer)]}).encode()
HTTPServer(("127.0.0.1", 5000), Registry).serve_forever()
