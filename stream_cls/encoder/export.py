"""A program that turns a folder of safetensors into an ONNX network. Only it needs the `transformers` extra.

    python export.py SOURCE TARGET PROMPT TEXT...

The network has the model's own pooling, and is checked against the model on the texts. `conversion.py` runs
this in a process of its own, so that no worker keeps PyTorch in memory. If it fails, its last line says why.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic
from sentence_transformers import SentenceTransformer

_OUTPUTS = ["token_embeddings", "sentence_embedding"]
_MOST_ERROR = 0.1  # A vector's squared error, as a share of the variance between texts.

Vectors = NDArray[np.float32]


class Pipeline(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """The model's modules, as a function of one unpadded text."""

    def __init__(self, folder: str, prompt: str, *, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.model = SentenceTransformer(
            folder,
            device="cpu",
            trust_remote_code=False,
            local_files_only=True,
            # A model's configuration could otherwise name an attention kernel on the Hub, which is code.
            model_kwargs={"use_safetensors": True, "attn_implementation": "eager", "dtype": torch.float32},
        )
        self.skipped = self.model.preprocess(["a"], prompt=prompt)["prompt_length"] if prompt else 0
        self.eval()

    def forward(self, input_ids: Any) -> tuple[Any, ...]:
        """The library's own way to leave a prompt out of the pooling cannot be exported."""
        network, *steps = self.model
        made = network({"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)})
        made["attention_mask"] = (torch.arange(input_ids.shape[1]) >= self.skipped).long()[None]
        for step in steps:
            made = step(made)
        return tuple(made[name] for name in _OUTPUTS)

    def vectors(self, texts: list[Any]) -> Vectors:
        """Return what the library itself makes of these token ids."""
        prompt = {"prompt_length": self.skipped} if self.skipped else {}
        given = ({"input_ids": ids, "attention_mask": torch.ones_like(ids)} | prompt for ids in texts)
        with torch.no_grad():
            return np.array([self.model(each)["sentence_embedding"][0].numpy() for each in given])


def export(source: str, target: Path, prompt: str, texts: list[str]) -> None:
    pipeline = Pipeline(source, prompt, seed=0)
    tokeniser = pipeline.model.tokenizer
    tokeniser.backend_tokenizer.save(str(target / "tokenizer.json"))
    trials = [tokeniser(prompt + text, return_tensors="pt", truncation=True)["input_ids"] for text in texts]
    expected = pipeline.vectors(trials)
    # The library fills in at random the weights that it does not find, and only warns.
    if not np.allclose(Pipeline(source, prompt, seed=1).vectors(trials[:1]), expected[:1], atol=1e-6):
        raise ValueError("its weights do not fit its architecture, so it may need code of its own")
    with tempfile.TemporaryDirectory(dir=target) as scratch:
        exact, small = (Path(tempfile.mkdtemp(dir=scratch), "model.onnx") for _ in range(2))
        torch.onnx.export(
            pipeline,
            (trials[0],),
            exact,
            input_names=["input_ids"],
            output_names=_OUTPUTS,
            dynamic_shapes=({1: torch.export.Dim.DYNAMIC},),
            external_data=True,
        )
        _quantise(exact, small)
        for network in (small, exact):
            if _error(network, trials, expected) <= _MOST_ERROR:
                for file in network.parent.iterdir():  # A copy has the usual permissions, and these do not.
                    shutil.copyfile(file, target / file.name)
                return
    raise ValueError("its ONNX copy gives other vectors than it does")


def _quantise(exact: Path, small: Path) -> None:
    """The weights get seven of their eight bits, since a CPU without VNNI can overflow on all eight."""
    network = onnx.load(exact)
    del network.graph.value_info[
        :
    ]  # The quantiser infers shapes again, and rejects any that it would not give.
    quantize_dynamic(
        network, small, ["MatMul"], per_channel=True, reduce_range=True, use_external_data_format=True
    )


def _error(network: Path, trials: list[Any], expected: Vectors) -> float:
    session = onnxruntime.InferenceSession(network, providers=["CPUExecutionProvider"])
    got = np.array([session.run(_OUTPUTS[1:], {"input_ids": ids.numpy()})[0][0] for ids in trials])
    return float(np.square(got - expected).mean() / expected.var(axis=0).mean())


def _refuse_pickle(*_: object, **__: object) -> NoReturn:
    raise ValueError("some of its weights are a pickle, which is never loaded")


if __name__ == "__main__":
    torch.load = _refuse_pickle
    try:
        export(sys.argv[1], Path(sys.argv[2]), sys.argv[3], sys.argv[4:])
    except Exception as error:  # The libraries' errors share no narrower base.
        cause = error.__cause__ if isinstance(error, torch.onnx.OnnxExporterError) else None
        sys.exit(f"\n{' '.join(str(cause or error).split())[:500] or repr(error)}")
