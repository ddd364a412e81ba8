"""The time and further memory of each summary, on a million draws of the layers model.

The draws are those of a short run, repeated.
"""

import time
import tracemalloc

import numpy as np
import peer
from changepoints import layers
from matplotlib.figure import Figure

import bayesgeo as bg

DRAWS = 1_000_000


def lengthened(result):
    sizes = result["posterior"].sizes
    rows = np.arange(DRAWS // sizes["chain"])
    for name in "posterior", "sample_stats":
        group = result[name].to_dataset().isel(draw=rows % sizes["draw"]).assign_coords(draw=rows)
        result[name] = group.map(lambda v: v.copy(data=np.ascontiguousarray(v)), keep_attrs=True)
    return result


if __name__ == "__main__":
    x, y = peer.steps()
    result = lengthened(bg.sample(layers, x, y, progress_bar=False))

    def curve(draw):
        return bg.voronoi(x, draw["site"], draw["value"], draw["k_active"])

    calls = {
        "summary": lambda: bg.summary(result),
        "summary, given the likeliest k": lambda: bg.summary(result, k=10),
        "count_probabilities": lambda: bg.count_probabilities(result),
        "count_bayes_factors": lambda: bg.count_bayes_factors(result),
        "predict at 200 points, and its plot": lambda: bg.plot_prediction(
            bg.predict(result, curve), x, ax=Figure().subplots()
        ),
        "plot_joint": lambda: bg.plot_joint(result, "site", "value", ax=Figure().subplots()),
        "simulate": lambda: bg.simulate(layers, result, x, y),
        "maximum_posterior": lambda: bg.maximum_posterior(layers, result, x, y),
    }
    print(f"The draws hold {result['posterior'].nbytes / 1e6:.0f} MB.\n")
    print("| Call | Time, s | Further memory, MB |\n|---|---|---|")
    for name, call in calls.items():
        began = time.monotonic()
        call()
        wait = time.monotonic() - began
        tracemalloc.start()
        call()
        print(
            f"| {name} | {wait:.1f} | {tracemalloc.get_traced_memory()[1] / 1e6:.0f} |", flush=True
        )
        tracemalloc.stop()
