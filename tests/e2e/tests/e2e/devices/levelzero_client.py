"""Calls the Levelzero service with grpcio's default options, which send the path as :authority.

Arguments: the socket, then METHOD=REQUEST_IN_HEX for each call. Prints one JSON object for each.
"""

import json
import sys
import time

import grpc

socket, *calls = sys.argv[1:]
with grpc.insecure_channel(f"unix://{socket}") as channel:
    for call in calls:
        method, request = call.split("=")
        start = time.monotonic()
        try:
            reply = channel.unary_unary(f"/Levelzero/{method}")(bytes.fromhex(request))
            status = "OK"
        except grpc.RpcError as error:
            reply, status = b"", error.code().name
        seconds = time.monotonic() - start
        print(json.dumps({"status": status, "reply": list(reply), "seconds": seconds}))
