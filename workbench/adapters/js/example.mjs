// A normal sampler, wrapped for the workbench. Put your own in its place, and then run:
//
//     workbench audit normal --exec 'node example.mjs' --dtype float64
//     workbench check --exec 'node example.mjs' --parameter loc=3 --law 'norm(3, 1)'

import { serve } from "./workbench.mjs";

// A witness in a report calls the function by this name.
function sampler({ rng, loc, scale, size }) {
  // This is Box and Muller's method. rng() can be 0, so the logarithm is taken of 1 - rng().
  const normal = () => Math.sqrt(-2 * Math.log(1 - rng())) * Math.cos(2 * Math.PI * rng());
  return Float64Array.from({ length: size }, () => loc + scale * normal());
}

serve("rng, loc=0, scale=1, size", sampler);
