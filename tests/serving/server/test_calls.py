"""A real server process. What a client and a local predictor share is tested on both."""

import socket
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import linkwell
from linkwell import Query
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.generated import link_prediction_pb2_grpc as pb_grpc
from servers import serving
from support import scored

SERVICE = "linkwell.v1.LinkPredictionService"


@pytest.fixture(scope="module")
def address(world):
    with serving(world.path) as server:
        yield server.address


@pytest.fixture(scope="module")
def channel(address):
    with grpc.insecure_channel(address) as channel:
        yield channel


@pytest.fixture(scope="module")
def stub(channel):
    return pb_grpc.LinkPredictionServiceStub(channel)


@pytest.fixture(scope="module", params=["local", "remote"])
def model(request, world, address):
    if request.param == "local":
        yield linkwell.load(world.path)
    else:
        with linkwell.connect(address) as client:
            yield client


def test_tails_heads_and_scores_equal_brute_force(model, world):
    assert model.predict_tail("e0", "r") == world.expected(Query("e0", "r"))
    known = world.expected(Query(None, "r", "e3"), 25, include_known=True)
    assert model.predict_head("e3", "r", 25, include_known=True) == known
    [(entity, score, *_)] = world.expected(Query("e1", "loops"), 1)
    assert [triple.score for triple in model.score_triples([("e1", "loops", entity)])] == [score]
    assert model.score_triples([]) == model.predict_batch([]) == []


def test_a_bad_query_in_a_batch_fails_alone(model, world):
    good = Query("e1", "r"), Query(None, "r", "e2")
    bad = Query("nobody", "r"), Query("e1", "r", "e2"), Query(None, "r"), Query([], "r"), ("e1",)
    first, *failed, last = model.predict_batch([good[0], *bad, good[1]], k=3)
    assert [first, last] == [(world.expected(query, 3), None) for query in good]
    assert [type(answer.error) for answer in failed] == [linkwell.UnknownNameError] + 4 * [
        linkwell.InputError
    ]


def test_a_batch_past_the_limits_of_one_call_is_answered_in_order(model, world):
    answers = model.predict_batch([Query(f"e{n % 3}", "r") for n in range(10_500)])
    expected = [world.expected(Query(f"e{n}", "r")) for n in range(3)]
    assert [answer.predictions for answer in answers] == expected * 3500


def test_an_unknown_name_comes_with_near_ones_and_the_model_keeps_answering(model):
    with pytest.raises(linkwell.UnknownNameError, match=r"entity 'E2999'; nearest .*: 'e2999'"):
        model.predict_tail("E2999", "r")
    with pytest.raises(linkwell.UnknownNameError, match=r"relation 'loop'; nearest .*: 'loops'"):
        model.score_triples([("e1", "loop", "e2")])
    with pytest.raises(linkwell.UnknownNameError):
        model.predict_head("😀" * 4096, "r")
    with pytest.raises(linkwell.InputError, match="4,097 characters, and a name may have 4,096"):
        model.predict_head("東" * 4097, "r")
    assert len(model.predict_tail("e1", "r")) == 10


@pytest.mark.parametrize(
    "arguments", [("", "r"), ("e1", ""), (7, "r"), ("e1", "r", -1), ("e1", "r", 2.5)]
)
def test_a_malformed_query_is_an_input_error(model, arguments):
    with pytest.raises(linkwell.InputError) as refusal:
        model.predict_tail(*arguments)
    assert not isinstance(refusal.value, linkwell.UnknownNameError)


def test_model_info_describes_the_bundle(model, world, stub):
    version = stub.PredictTail(pb.PredictTailRequest(head="e1", relation="r")).model_version
    info = model.model_info()
    assert (info.model_version, info.model, info.entity_count) == (version, "sum", 3000)
    assert (info.known_fact_count, info.relations) == (len(world.facts), ["r", "loops"])
    assert info.metrics == {"test_mrr": 0.5}


def test_concurrent_callers_each_get_their_own_answer(stub, world):
    asked = [(f"e{n % 50}", 1 + n % 17 * 20, n % 2 == 0) for n in range(200)]
    calls = [
        stub.PredictTail.future(
            pb.PredictTailRequest(head=head, relation="r", k=k, options={"include_known": known})
        )
        for head, k, known in asked
    ]
    for call, (head, k, known) in zip(calls, asked, strict=True):
        answer = [
            linkwell.Prediction(p.entity, p.score, known=p.known) for p in call.result().predictions
        ]
        assert answer == world.expected(Query(head, "r"), k, known)


@pytest.mark.parametrize(
    ("count", "k", "message"),
    [(10_001, 1, "10,000 items"), (101, 1000, "100,000 predictions"), (1, 10_001, "most 10,000")],
)
def test_a_call_past_a_limit_is_refused_naming_it(stub, count, k, message):
    with pytest.raises(grpc.RpcError) as refusal:
        stub.PredictBatch(
            pb.PredictBatchRequest(queries=[{"head": "e1", "relation": "r"}] * count, k=k)
        )
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert message in refusal.value.details()


def test_an_oversized_request_names_the_limit_and_the_next_call_works(stub):
    limit = stub.GetModelInfo(pb.GetModelInfoRequest()).limits.max_request_bytes
    with pytest.raises(grpc.RpcError) as refusal:
        stub.PredictTail(pb.PredictTailRequest(head="e" * limit, relation="r"))
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert str(4 * 2**20) in refusal.value.details()
    assert len(stub.PredictTail(pb.PredictTailRequest(head="e1", relation="r")).predictions) == 10


def test_a_call_with_no_message_or_to_no_method_gets_a_plain_status(channel):
    empty = channel.stream_unary(f"/{SERVICE}/PredictTail").future(iter([]))
    unknown = channel.unary_unary(f"/{SERVICE}/Guess").future(b"")
    assert (empty.code().name, unknown.code().name) == ("INVALID_ARGUMENT", "UNIMPLEMENTED")


def test_a_compressed_request_is_answered(stub, world):
    request = pb.PredictBatchRequest(queries=[{"head": "e1", "relation": "r"}] * 50)
    results = stub.PredictBatch(request, compression=grpc.Compression.Gzip).results
    assert scored(results[49].predictions) == scored(world.expected(Query("e1", "r")))


@pytest.mark.parametrize("payload", [b"\x0a\x02\xff\xfe", b"\xff\xff\xff"])
def test_bytes_that_are_no_request_are_an_invalid_argument(channel, payload):
    with pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary(f"/{SERVICE}/PredictTail")(payload)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("service", ["", SERVICE])
def test_health_says_serving(channel, service):
    reply = health_pb2_grpc.HealthStub(channel).Check(
        health_pb2.HealthCheckRequest(service=service)
    )
    assert reply.status == reply.SERVING


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_a_client_with_no_stubs_can_call_through_reflection(channel, world, version):
    def stream(name, **options):
        return channel.stream_stream(name.replace("v1alpha", version), **options)

    database = ProtoReflectionDescriptorDatabase(SimpleNamespace(stream_stream=stream))
    pool = descriptor_pool.DescriptorPool(database)
    services = {name: pool.FindServiceByName(name) for name in database.get_services()}
    assert f"grpc.reflection.{version}.ServerReflection" in services
    method = services[SERVICE].methods_by_name["PredictTail"]
    request, response = map(
        message_factory.GetMessageClass, (method.input_type, method.output_type)
    )
    call = channel.unary_unary(
        f"/{SERVICE}/PredictTail", request.SerializeToString, response.FromString
    )
    answer = call(request(head="e5", relation="r")).predictions
    assert scored(answer) == scored(world.expected(Query("e5", "r")))


def test_a_loopback_server_is_not_asked_through_a_proxy(address, monkeypatch):
    with socket.socket() as deaf_proxy:
        deaf_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{deaf_proxy.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "")
        with linkwell.connect(address) as client:
            assert len(client.predict_tail("e1", "r")) == 10
