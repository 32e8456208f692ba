// A normal sampler, wrapped for the workbench. Put your own in its place, and then run:
//
//     c++ -O2 example.cpp -o sampler
//     workbench audit normal --exec ./sampler --dtype float64
//     workbench check --exec ./sampler --parameter loc=3 --law 'norm(3, 1)'

#include "workbench.hpp"

// A witness in a report calls the function by this name.
workbench::Values sampler(workbench::Call& call) {
    std::normal_distribution<double> normal(call.number("loc"), call.number("scale"));
    return call.draws([&] { return normal(call.rng); });
}

int main() { return workbench::serve("rng, loc=0, scale=1, size", sampler); }
