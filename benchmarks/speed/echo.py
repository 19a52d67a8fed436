"""A gRPC server that does no work, and gives every call the same reply of ten predictions.

python -m benchmarks.speed.echo grpcio|linkwell: on grpcio's server, or on linkwell's transport.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from linkwell_serving.bench.load import PREDICT_TAIL
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.server.transport.unary import UnaryMethods

REPLY = pb.PredictTailResponse(
    predictions=[{"entity": "/m/0123ab", "score": 1, "probability": 0.1}] * 10
).SerializeToString()


def main(transport: str) -> None:
    server = grpc.server(ThreadPoolExecutor(1))  # more threads are slower
    port = server.add_insecure_port("127.0.0.1:0")
    if transport == "grpcio":
        service, method = PREDICT_TAIL[1:].split("/")
        handler = grpc.unary_unary_rpc_method_handler(lambda request, context: REPLY)
        server.add_registered_method_handlers(service, {method: handler})
        server.start()
    else:
        methods = UnaryMethods(server, {PREDICT_TAIL: lambda c: c.read(lambda _: c.reply(REPLY))})
        server.start()
        methods.start()
    print(f"Listening on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
