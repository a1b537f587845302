"""Write a BERT sentence model's safetensors as ONNX, for a mirror that lacks its ONNX files.

pip install onnx safetensors; python -m bench.similar.export MODEL FOLDER

The graph takes one text with no padding, which is how `similar` calls it.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file


def export(model, folder):
    config = json.loads(Path(hf_hub_download(model, "config.json")).read_text())
    assert (config["model_type"], config["hidden_act"]) == ("bert", "gelu")
    weights = load_file(hf_hub_download(model, "model.safetensors"))
    width, heads = config["hidden_size"], config["num_attention_heads"]
    nodes, constants = [], []

    def op(kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else constant(each) for each in inputs]
        nodes.append(helper.make_node(kind, names, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value):
        constants.append(numpy_helper.from_array(numpy.asarray(value), f"c{len(constants)}"))
        return constants[-1].name

    def dense(x, name):
        return op("Add", op("MatMul", x, weights[f"{name}.weight"].T), weights[f"{name}.bias"])

    def norm(x, y, name):
        scale, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return op("LayerNormalization", op("Add", x, y), scale, bias, epsilon=config["layer_norm_eps"])

    def by_head(x, name, order):
        return op("Transpose", op("Reshape", dense(x, name), [1, -1, heads, width // heads]), perm=order)

    places = weights["embeddings.position_embeddings.weight"] + weights["embeddings.token_type_embeddings.weight"][0]
    words = op("Gather", weights["embeddings.word_embeddings.weight"], "input_ids")
    x = norm(words, op("Slice", places, [0], op("Shape", "input_ids", start=1)), "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        query, value = (by_head(x, f"{layer}.attention.self.{part}", [0, 2, 1, 3]) for part in ("query", "value"))
        scores = op("MatMul", query, by_head(x, f"{layer}.attention.self.key", [0, 2, 3, 1]))
        mixed = op("MatMul", op("Softmax", op("Mul", scores, numpy.float32((width // heads) ** -0.5))), value)
        mixed = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, -1, width])
        x = norm(x, dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        inner = op("Gelu", dense(x, f"{layer}.intermediate.dense"))
        x = norm(x, dense(inner, f"{layer}.output.dense"), f"{layer}.output")

    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])
    states = helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, "tokens", width])
    graph = helper.make_graph(nodes, "bert", [ids], [states], constants)
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    built = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    onnx.save(built, folder / "onnx/model.onnx")
    shutil.copy(hf_hub_download(model, "tokenizer.json"), folder)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
