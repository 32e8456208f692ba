"""`audit_model` fails each faulty network in the right rows, and passes the sound ones."""

import copy
import importlib.util
import json
import random
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

from support import optional_library, outputs_of, run_python, skip_outside_ci

try:
    import networks
except ModuleNotFoundError:  # The `torch` fixture then skips each test, or fails it in CI.
    networks = None

SOUND = networks.SOUND if networks else ["needs PyTorch"]
FAULTY = networks.FAULTY if networks else ["needs PyTorch"]


@pytest.fixture
def x(torch):
    return torch.randn(8, 16)


def failing_rows(report):
    return {row.name for row in report.failures}


def note_codes(report):
    return {note.code for note in report.notes}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes(x, name):
    wb.audit_model(SOUND[name](), x).assert_passed()


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_fails_its_rows_and_names_its_module(x, name):
    build, rows, module = FAULTY[name]
    report = wb.audit_model(build(), x)
    assert failing_rows(report) == set(rows), report
    assert module in report[rows[0]].details["modules"]
    if rows[0] != "layers":  # Only there is a second module to blame.
        assert report[rows[0]].details["modules"] == [module]
    assert f"{module} (" in report[rows[0]].message


def test_sources_are_listed_with_their_lines_and_rates(torch, x):
    def with_numpy(m, x):
        return networks.masked(x, np.random.default_rng().random(x.shape) > 0.4, 0.4)

    def with_python(m, x):
        return x.tanh() if random.random() < 0.5 else x

    inner = torch.nn.Sequential(networks.Custom(with_numpy), networks.Custom(with_python))
    report = wb.audit_model(networks.Net(torch.nn.Dropout(0.25), inner), x)
    first, second, third = report["sources"].details["sources"]
    assert [each["module"] for each in (first, second, third)] == ["first", "second.0", "second.1"]
    assert first["rate"] == pytest.approx(0.25, abs=0.005)
    assert first["scale"] == pytest.approx(4 / 3)
    assert second["rate"] == pytest.approx(0.4, abs=0.03)
    assert (third["made_by"], third["rate"]) == (["random"], None)
    source = Path(networks.__file__).read_text().splitlines()
    assert "self.first(" in source[int(first["line"].rpartition(":")[2]) - 1]
    assert "torch.as_tensor(keep" in source[int(second["line"].rpartition(":")[2]) - 1]
    assert report["not-repeatable"].details["modules"] == ["second.0", "second.1"]


def test_every_hidden_source_is_found_and_not_only_the_first(torch, x):
    def hidden():
        return networks.block(lambda m, x: x * random.SystemRandom().random())

    report = wb.audit_model(networks.Net(hidden(), hidden()), x)
    assert report["eval"].details["modules"] == ["first", "second"]


def test_idle_layers_and_fused_dropout_are_noted(torch, x):
    model = networks.Net(networks.Recurrent(), networks.Custom(lambda m, x: x.tanh(), dropout=0.1))
    model.spare = torch.nn.Dropout(0.1)
    model.switched_off = torch.nn.Dropout(0.0)
    report = wb.audit_model(model, x)
    assert report.passed
    assert report["never-runs"].details["modules"] == ["spare"]
    assert report["fused"].details["modules"] == ["first.lstm"]
    assert report["unused-rate"].details["modules"] == ["second"]
    assert note_codes(wb.audit_model(networks.Net(torch.nn.Dropout()), x)) == {"sources"}


def test_too_little_noise_from_outside_is_inconclusive(torch):
    def build(seed):
        return networks.numpy_dropout(seed, 0.3, lambda x: (len(x), 1))

    model = networks.Net(build(1), build(1))
    report = wb.audit_model(model, torch.randn(1, 16), steps=4, accept="checkpointing")
    assert report.verdict == "inconclusive"
    assert report.main_finding.code == "too-few"


@pytest.mark.parametrize(
    ("accept", "still_failing"),
    [("eval", []), ("random-in-eval", []), ("first", ["second.0"]), ("eval: second", ["first"])],
)
def test_accept_waives_rows_codes_and_modules(torch, x, accept, still_failing):
    def always():
        return networks.block(lambda m, x: torch.nn.functional.dropout(x))

    report = wb.audit_model(networks.Net(always(), torch.nn.Sequential(always())), x, accept=accept)
    assert report["eval"].details["modules"] == still_failing
    assert report.passed == (not still_failing)
    assert "waived" in report.headline


def test_a_waiver_covers_nothing_else(x):
    build, _, _ = FAULTY["a fixed seed in eval"]
    report = wb.audit_model(build(), x, accept=["eval", "rate"])
    assert failing_rows(report) == {"steps"}
    assert "'rate'" in report["nothing-to-accept"].message


@pytest.mark.parametrize("raises", [False, True])
def test_everything_is_left_as_it_was(torch, x, raises):
    def busy(m, x):
        m.history.append(networks.counted(m))
        if raises and m.calls > 2:
            raise OverflowError
        m.linear.weight.data.mul_(0.5)
        noise = m.ours.uniform() + m.numpys.random() + random.random() + np.random.random()  # noqa: NPY002
        return m.linear(x) + noise + torch.rand((), generator=m.torchs)

    def build():
        torch.manual_seed(1)
        random.seed(1)
        np.random.seed(1)  # noqa: NPY002
        held = {"ours": wb.Generator(1), "numpys": np.random.default_rng(1)}
        linear = torch.nn.Linear(networks.WIDTH, networks.WIDTH)
        first = networks.Custom(busy, history=[], calls=0, linear=linear, **held)
        first.torchs = torch.Generator().manual_seed(1)
        second = torch.nn.Sequential(torch.nn.BatchNorm1d(networks.WIDTH), torch.nn.Dropout())
        model = networks.Net(first, second)
        model(x).sum().backward()
        model.c.eval()
        return model

    def state_and_next_step(model):
        modes = [module.training for module in model.modules()]
        attributes = [sorted(vars(module)) for module in model.modules()]
        tensors = [*model.state_dict().values(), *(weight.grad for weight in model.parameters())]
        history = list(model.first.history)
        return modes, attributes, history, [each.tolist() for each in tensors], model(x).tolist()

    expected = state_and_next_step(build())
    model = build()
    if raises:
        with pytest.raises(OverflowError) as caught:
            wb.audit_model(model, x)
        assert "training mode" in caught.value.__notes__[0]
    else:
        wb.audit_model(model, x)
    assert state_and_next_step(model) == expected


def test_the_inputs_and_a_waiting_backward_pass_are_unharmed(torch, x):
    model = torch.nn.Sequential(torch.nn.Dropout(inplace=True), torch.nn.Linear(16, 4))
    twin = copy.deepcopy(model)
    before = x.clone()
    loss = model[1](x).square().sum()
    wb.audit_model(model, x).assert_passed()
    assert torch.equal(x, before)
    loss.backward()
    twin[1](x).square().sum().backward()
    assert torch.equal(model[1].weight.grad, twin[1].weight.grad)


def test_keywords_reach_the_model_and_the_mode_is_set(torch, x):
    class Flagged(torch.nn.Module):
        def forward(self, *, features, alpha, training=False):
            return {"out": [alpha * torch.nn.functional.dropout(features, 0.3, training)]}

    report = wb.audit_model(Flagged(), features=x, model_keywords={"alpha": 2.0})
    assert report.passed
    assert report["sources"].details["sources"][0]["rate"] == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("given", [(), (True,), (False,)])
def test_a_training_flag_after_other_inputs_is_set(torch, x, given):
    class Flagged(torch.nn.Module):
        def forward(self, x, other, training=False):
            assert self.forward.__func__.__name__ == "forward"  # Some libraries look at this.
            return torch.nn.functional.dropout(x + other, 0.3, training)

    report = wb.audit_model(Flagged(), x, x, *given)
    assert report.passed
    assert len(report["sources"].details["sources"]) == 1


def test_a_reversed_coin_of_stochastic_depth_fails(x):
    report = wb.audit_model(networks.Net(networks.skipping(lambda u, p: u > p)), x, steps=128)
    assert failing_rows(report) == {"rate"}
    assert "skips its layers" in report["rate"].message


def test_a_rare_coin_of_pythons_is_steered(x):
    model = networks.Net(networks.block(lambda m, x: -x if random.random() > 0.98 else x))
    assert "eval" in failing_rows(wb.audit_model(model, x, steps=4))


def test_no_gradient_flows_back_to_what_made_the_inputs(torch, x):
    encoder = torch.nn.Linear(16, 16)
    features = encoder(x).tanh()
    model = networks.checkpointing(networks.Net(torch.nn.Dropout()), use_reentrant=True)
    wb.audit_model(model, features).assert_passed()
    assert encoder.weight.grad is None
    features.sum().backward()
    assert encoder.weight.grad is not None


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("wrap", ["script", "compile", "DataParallel", "bfloat16", "no_grad"])
def test_a_wrapped_model_gets_the_same_verdicts(torch, x, wrap):
    class LeftOn(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.dropout(x, 0.2)

    wrapped = {
        "script": torch.jit.script,
        "compile": lambda model: torch.compile(model, backend="eager"),
        "DataParallel": torch.nn.DataParallel,
        "bfloat16": torch.nn.Module.bfloat16,
        "no_grad": lambda model: model,
    }[wrap]
    x = x.bfloat16() if wrap == "bfloat16" else x
    for layer, rows in ((torch.nn.Dropout(0.2), set()), (LeftOn(), {"eval"})):
        model = wrapped(torch.nn.Sequential(torch.nn.Linear(16, 32), layer))
        with torch.set_grad_enabled(wrap != "no_grad"):
            report = wb.audit_model(model, x)
        assert failing_rows(report) == rows
        assert "never-runs" not in note_codes(report)


def test_each_of_our_layers_passes_at_its_own_rate(member):
    report = wb.audit_model(member.layer, member.x)
    assert report.passed
    assert "1 measured" in report["rate"].message
    assert report["sources"].details["sources"][0]["rate"] == pytest.approx(0.3, abs=0.02)


def test_bad_input_is_refused_with_its_cause(torch, x):
    model = networks.Net()
    with pytest.raises(TypeError, match=r"torch\.nn\.Module.*wb\.audit"):
        wb.audit_model(torch.nn.functional.dropout, x)
    with pytest.raises(ValueError, match="run the model once"):
        wb.audit_model(torch.nn.LazyLinear(3), x)
    with pytest.raises(ValueError, match="meta device"):
        wb.audit_model(torch.nn.Linear(16, 3, device="meta"), x)
    with pytest.raises(ValueError, match="empty"):
        wb.audit_model(model, x[:0])
    with pytest.raises(ValueError, match="'frist'"):
        wb.audit_model(model, x, accept="frist")
    with pytest.raises(ValueError, match="steps"):
        wb.audit_model(model, x, steps=1)


def test_the_report_is_saved_and_drawn(x, tmp_path):
    report = wb.audit_model(FAULTY["neighbouring seeds"][0](), x, accept="checkpointing")
    report.save(tmp_path / "report.json")
    assert wb.Report.load(tmp_path / "report.json") == report
    report.save(tmp_path / "report.html")
    assert "<br>- first (" in (tmp_path / "report.html").read_text()
    assert "torch" in report.versions


def test_the_fixture_has_the_three_calls(torch, x, validator):
    assert validator.audit_model(networks.Net(torch.nn.Dropout()), x).alpha == validator.alpha / 2
    validator.independent(torch.rand(100), torch.rand(100))
    validator.audit_loader(torch.utils.data.DataLoader(range(50), shuffle=True), samples=16)
    with pytest.raises(AssertionError, match="adds noise in eval"):
        validator.audit_model(FAULTY["ours, left on"][0](), x)
    with pytest.raises(AssertionError, match="FAIL"):
        validator.independent(x, x)


@pytest.mark.slow
@pytest.mark.parametrize("ours", [False, True], ids=["PyTorch's", "ours"])
@pytest.mark.parametrize("name", ["Bert", "GPT2", "ViT"])
def test_sound_transformers_pass(torch, wt, name, ours):
    transformers = optional_library("transformers")
    sizes = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4}
    rates = {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1}
    config = getattr(transformers, f"{name}Config")(**sizes, **rates)
    model = getattr(transformers, f"{name}Model")(config)
    if ours:
        assert wt.replace_dropout(model).changed
    batch = torch.randn(1, 3, 224, 224) if name == "ViT" else torch.randint(1000, (2, 16))
    report = wb.audit_model(model, batch)
    report.assert_passed()
    sources = report["sources"].details["sources"]
    assert len(sources) == 1 + 3 * 3
    assert all(source["rate"] == pytest.approx(0.1, abs=0.02) for source in sources)
    assert sum(source["made_by"] == ["workbench dropout"] for source in sources) == 7 * ours
    assert len(report["fused"].details["modules"]) == 3


@pytest.mark.slow
def test_a_first_audit_leaves_pythons_generator_alone(torch):
    """The imports that it sets off would draw from that."""
    code = (
        "import random, torch, workbench as wb; random.seed(0)\n"
        "wb.audit_model(torch.nn.Dropout(), torch.ones(9))\n"
        "print(random.random() == random.Random(0).random())"
    )
    assert run_python(code).split() == ["True"]


KERAS = """
import json, keras, torch, workbench as wb
for seeds in [(None, None), (1, 1000), (1, 2)]:
    first, second = (keras.layers.Dropout(0.3, seed=seed) for seed in seeds)
    layers = [keras.layers.Dense(32), first, keras.layers.Dense(32), second]
    report = wb.audit_model(keras.Sequential([keras.Input((16,)), *layers]), torch.randn(8, 16))
    print(json.dumps([[row.name for row in report.failures], report["rate"].message[-13:]]))
"""


@pytest.mark.slow
def test_a_seeded_keras_layer_fails_under_checkpointing(torch, tmp_path):
    if not importlib.util.find_spec("keras"):  # Importing it here would choose another backend.
        skip_outside_ci("keras is not installed")
    output = run_python(KERAS, KERAS_BACKEND="torch", KERAS_HOME=str(tmp_path))
    results = [json.loads(line) for line in output.splitlines() if line.startswith("[[")]
    assert [rows for rows, _ in results] == [[], ["checkpointing"], ["layers", "checkpointing"]]
    assert all("2 measured" in rate for _, rate in results)


RANK = """
import json, sys
import numpy as np, torch
import workbench as wb, workbench.torch as wt

rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)

class Custom(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.calls = 0
    def forward(self, x):
        self.calls += 1
        return self.function(self, x)

def from_numpy(seed):
    def function(m, x):
        keep = np.random.default_rng([seed, m.calls]).random(x.shape) > 0.5
        return x * torch.from_numpy(keep) if m.training else x
    return Custom(function)

def waiting(m, x):
    torch.distributed.barrier()
    return x

def raising(m, x):
    return x + 1 / rank

def show(layer, seed, *, skip=0, **options):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), layer, Custom(waiting))
    model = torch.nn.parallel.DistributedDataParallel(model)
    torch.manual_seed(seed)
    torch.rand(skip)
    report = wb.audit_model(model, torch.ones(4 + rank, 8), **options)
    model(torch.ones(4, 8)).sum().backward()  # Training goes on afterwards.
    print(json.dumps([report.verdict, [row.name for row in report.failures]]))

show(torch.nn.Dropout(), rank)
show(torch.nn.Dropout(), 0)
show(torch.nn.Dropout(), 0, skip=12_345 * rank)
show(wt.Dropout(), rank)
show(wt.Dropout(), 0)
show(from_numpy(rank), rank, accept="checkpointing")
show(from_numpy(0), rank, accept="checkpointing")
show(Custom(lambda m, x: torch.nn.functional.dropout(x, training=m.training or rank == 1)), rank)
try:
    wb.audit_model(Custom(raising), torch.ones(2))
except (ZeroDivisionError, RuntimeError) as error:
    print(json.dumps(["raised", "by zero" in str(error)]))
if rank == 0:
    assert wb.audit_model(torch.nn.Dropout(), torch.ones(9), all_ranks=False)
torch.distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_two_ranks_are_compared_and_reach_one_verdict(torch, tmp_path):
    store = (tmp_path / "store").as_uri()
    first, second = outputs_of(tmp_path, RANK, ["0", store], ["1", store])
    sound, shared = ["pass", []], ["fail", ["ranks"]]
    expected = [sound, shared, shared, sound, shared, sound, shared, ["fail", ["eval"]]]
    assert first == second == [*expected, ["raised", True]]
