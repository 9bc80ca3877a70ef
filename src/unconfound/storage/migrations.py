"""Older formats, brought up to the newest one step at a time. A step only rearranges plain content."""

import math
from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np

from unconfound.methods.auto.recipe import FORMER_FIELDS
from unconfound.model.counts import MOST_CLUSTERS

Content: TypeAlias = dict[str, Any]


def newest(content: Content, version: int) -> Content:
    for step in _STEPS[version - 1 :]:
        content = step(content)
    return content


def _from_version_2(old: Content) -> Content:
    """Version 2 did not say how many rows lie behind a prototype or a landmark, and had no tree if it came from 1."""
    if old["method"] == "auto":
        if old["settings"]["recipe"] == old["recipe"]:  # an object, and not a name or a few changes
            old["settings"]["recipe"] = _without_a_network(old["recipe"])
        old["recipe"] = _without_a_network(old["recipe"])
    for holder in (old["solution"], *old.get("splits", [])):
        head = holder["predictor"].get("head", {})
        if head.get("part") == "landmarks":
            head["sizes"] = np.ones(len(head["places"]))
    if old["region"] is not None:
        return old | _a_leaf_for_each_cluster(old) | {"coverage": old["region"] | {"part": "region"}}
    # The prototypes and the tree were fitted on samples of one size.
    atlas = old["atlas"] | {"sizes": old["atlas"]["shares"] * old["tree"]["sizes"].sum()}
    return old | {"coverage": {"part": "coverage", "novelty": old["novelty"], "atlas": atlas}}


def _without_a_network(recipe: Content) -> Content:
    """Auto's recipe, for a refit or a split. Fair-MVC is now tried only where its steps are given."""
    return {name: value for name, value in recipe.items() if name not in {*FORMER_FIELDS, "view_steps"}}


def _a_leaf_for_each_cluster(old: Content) -> Content:
    """A tree with one level, whose clarity and confidence are unknown."""
    centres = old["solution"]["centres"]
    count = len(centres)
    if count > MOST_CLUSTERS:
        raise ValueError("the number of clusters is not what unconfound writes")
    tree = {
        "projection": None,
        "centres": centres,
        "owners": np.arange(count),
        "sharpness": 1.0,
        "merges": np.column_stack([np.zeros(count - 1, int), np.arange(1, count)]),
        "sizes": np.bincount(old["labels"].clip(0, count), minlength=count)[:count],
        "confusion": np.full((count, count), np.nan, np.float16),
        "levels": [count],
        "clarity": np.full(count, np.nan),
        "n_clusters": count,
    }
    naming = old.get("naming")
    inner = [""] * (count - 1)
    return {"tree": tree, "naming": naming and {key: naming[key] + inner for key in ("from_traits", "given")}}


def _from_version_1(old: Content) -> Content:
    """Version 1 held each method's own state, with its weights under the names that torch gave them."""
    count = old.get("count")
    solution = _SOLUTIONS[old["method"]](old, old["state"])
    return {
        **{key: old[key] for key in ("method", "settings", "recipe", "encoding", "confounders", "labels", "balance")},
        "solution": {"centres": old["centres"], "history": old["history"], **solution},
        "region": old["territory"],
        "count": count and count | {"chosen": count["counts"][count["clarity"].index(max(count["clarity"]))]},
    }


def _kmeans(old: Content, state: Content) -> Content:
    return _joined(state["feed"], {"layers": []}, _kmeans_centroids(old))


def _ruv(old: Content, state: Content) -> Content:
    encoder = _network(state["network"] or {}, "encoder")
    predictor = {"feed": state["feed"], "encoder": encoder, "effects": state["effects"], "head": _kmeans_centroids(old)}
    return {"predictor": {"part": "residuals", **predictor}}


def _kmeans_centroids(old: Content) -> Content:
    sharpness = 1 / (2 * float(old["state"]["variance"]) * math.sqrt(old["centres"].shape[1]))
    return {"part": "centroids", "centres": old["centres"], "sharpness": sharpness}


def _ism(old: Content, state: Content) -> Content:
    sizes = {"n_clusters": len(old["centres"]), "n_neighbours": old["recipe"]["neighbours"]}
    return _joined(state["feed"], {"layers": []}, {"part": "landmarks", **state["landmarks"], **sizes})


def _dec(old: Content, state: Content) -> Content:
    encoder = _network(state["network"], "encoder", state["feed"]["shape"])
    return _joined(state["feed"], encoder, {"part": "studentt", "centres": state["network"]["centres"]})


def _with_a_classifier(old: Content, state: Content) -> Content:
    encoder = _network(state["network"], "encoder", state["feed"]["shape"])
    if encoder["layers"]:
        encoder["layers"].append({"part": "relu"})
    name = {"pica": "head", "contrastive": "clusters", "spice": "layers"}[old["method"]]
    return _joined(state["feed"], encoder, {"part": "classifier", "network": _network(state["network"], name)})


def _auto(old: Content, state: Content) -> Content:
    if "views" in state:
        return _fair_mvc(old | {"recipe": state["recipe"]}, state["views"]) | {"choice": {}}
    encoder = _network(state["network"], "body", state["feed"]["shape"])
    encoder["shortcut"] = state["network"].get("shortcut.weight")
    solution = _joined(state["feed"], encoder, {"part": "logits", "embedding_width": old["centres"].shape[1]})
    solution["predictor"]["fillers"] = state["fillers"]
    return solution | {"choice": state["choice"]}


def _fair_mvc(old: Content, state: Content) -> Content:
    if len(state["inlets"]) != len(old["encoding"]["views"]):
        raise ValueError("the number of views is not what unconfound writes")
    encoders = [_network(state["network"], f"views.{number}") for number in range(len(state["inlets"]))]
    voting = {"centres": old["centres"], "sharpness": old["recipe"]["sharpness"]}
    return {"predictor": {"part": "votingviews", "inputs": state["inlets"], "encoders": encoders, **voting}}


def _scab(old: Content, state: Content) -> Content:
    recipe = old["recipe"]
    weights = state["network"]
    components = state["components"]
    unit = state.get("pixel_unit", 1.0)
    shape = _image_shape(old["encoding"]["views"][0]) if recipe.get("convolutions") else None
    if components is None:
        width = old["territory"]["landmarks"].shape[1]
        feed = {"centre": np.zeros(width), "axes": None, "unit": unit, "shape": [width]}
    else:
        axes = components["to_inputs"]
        feed = {"centre": components["centre"], "axes": axes, "unit": unit, "shape": [axes.shape[1]]}
        components = components | {"axes": components["from_outputs"]}

    encoder = _network(weights, "encoder", shape)
    last = encoder["layers"][-1]
    code = len(last["bias"]) // 2  # the means, and then the variances, which only training needs
    last |= {"weights": last["weights"][:code], "bias": last["bias"][:code]}
    sharpness = float(recipe["sharpness"]) / float(state["distance_unit"])
    decoder = {
        "skip": _network(weights, "skip"),
        "network": _network(weights, "decoder") if shape is None else _image_decoder(weights, shape),
        "components": components,
        "unit": unit,
        "gives_logits": recipe["reconstruction"] == "cross-entropy",
        "takes_centroids": recipe["clustering"],
        "takes_groups": recipe["disentangling"],
    }
    head = {"part": "centroids", "centres": old["centres"], "sharpness": sharpness}
    return _joined(feed, encoder, head) | {"decoder": decoder}


def _joined(feed: Content, encoder: Content, head: Content) -> Content:
    return {"predictor": {"part": "joinedviews", "feed": feed, "encoder": encoder, "head": head}}


def _image_shape(view: Content) -> list[int]:
    if view["encoder"]["part"] == "table":
        side = view["encoder"]["blocks"][0]["image_size"]
        return [side, side, 3]
    return view["shape"]


def _image_layout(shape: list[int]) -> Content:
    channels_last = len(shape) == 3 and int(shape[2]) <= 4
    height, width = shape[:2] if channels_last else shape[-2:]
    return {"height": height, "width": width, "channels_last": channels_last}


def _modules(weights: Content, prefix: str) -> dict[str, Content]:
    """The arrays of each torch module under the prefix, in the order in which they run."""
    modules: dict[str, Content] = defaultdict(dict)
    for name, array in weights.items():
        if name.startswith(f"{prefix}."):
            module, _, key = name.rpartition(".")
            modules[module][key] = array
    return modules


def _weighted_layer(arrays: Content, stride: int = 2) -> Content:
    if "running_mean" in arrays:
        moments = {"mean": arrays["running_mean"], "variance": arrays["running_var"]}
        return {"part": "batchnorm", **moments, "scale": arrays["weight"], "bias": arrays["bias"]}
    if arrays["weight"].ndim == 2:
        return {"part": "dense", "weights": arrays["weight"], "bias": arrays["bias"]}
    if arrays["weight"].shape[-1] == 2:
        return {"part": "transposedconvolution", "kernels": arrays["weight"], "bias": arrays["bias"]}
    return {"part": "convolution", "kernels": arrays["weight"], "bias": arrays["bias"], "stride": stride}


def _network(weights: Content, prefix: str, shape: list[int] | None = None, stride: int = 2) -> Content:
    """In version 1, a ReLU came before every layer with weights but the first, and never before a batch norm."""
    layers: list[Content] = []
    is_image = False
    for arrays in _modules(weights, prefix).values():
        layer = _weighted_layer(arrays, stride)
        if layers and layer["part"] != "batchnorm":
            layers.append({"part": "relu"})
        if shape is not None and not layers and layer["part"] == "convolution":
            layers.append({"part": "unflatten", **_image_layout(shape)})
            is_image = True
        if shape is not None and is_image and layer["part"] == "dense":
            layers.append({"part": "flatten", **_image_layout(shape), "channels_last": False})
            is_image = False
        layers.append(layer)
    return {"layers": layers}


def _image_decoder(weights: Content, shape: list[int]) -> Content:
    layout = _image_layout(shape)
    convolutions = _network(weights, "decoder.convolutions", stride=1)["layers"]
    growth = 2 ** sum(layer["part"].endswith("convolution") for layer in convolutions)
    smallest = {side: -(-int(layout[side]) // growth) for side in ("height", "width")}
    return {
        "layers": [
            *_network(weights, "decoder.dense")["layers"],
            {"part": "unflatten", **smallest, "channels_last": False},
            {"part": "relu"},
            *convolutions,
            {"part": "pixelshuffle"},
            {"part": "flatten", **layout},
        ]
    }


_SOLUTIONS = {
    "auto": _auto,
    "scab": _scab,
    "fair-mvc": _fair_mvc,
    "ruv": _ruv,
    "ism": _ism,
    "kmeans": _kmeans,
    **dict.fromkeys(("dec", "idec", "dfc"), _dec),
    **dict.fromkeys(("pica", "spice", "contrastive"), _with_a_classifier),
}
_STEPS = [_from_version_1, _from_version_2]
