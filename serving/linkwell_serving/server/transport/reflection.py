"""Server reflection, in both versions. grpcio has only v1alpha, and v1 differs only in name."""

from collections.abc import Sequence

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, text_format
from google.protobuf.descriptor import ServiceDescriptor
from grpc_reflection.v1alpha import reflection, reflection_pb2


def add_reflection(server: grpc.Server, services: Sequence[ServiceDescriptor]) -> None:
    pool = descriptor_pool.DescriptorPool()
    for service in services:
        pool.AddSerializedFile(service.file.serialized_pb)
    alpha = descriptor_pb2.FileDescriptorProto.FromString(reflection_pb2.DESCRIPTOR.serialized_pb)
    renamed = text_format.MessageToString(alpha).replace("v1alpha", "v1")
    versions = text_format.Parse(renamed, descriptor_pb2.FileDescriptorProto()), alpha
    for file in versions:
        pool.Add(file)
    own = [f"{file.package}.{file.service[0].name}" for file in versions]
    servicer = reflection.ReflectionServicer([*(s.full_name for s in services), *own], pool)
    method = grpc.stream_stream_rpc_method_handler(
        servicer.ServerReflectionInfo,
        reflection_pb2.ServerReflectionRequest.FromString,
        reflection_pb2.ServerReflectionResponse.SerializeToString,
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(n, {"ServerReflectionInfo": method}) for n in own]
    )
