// One sampler that tries each part of the adapter. `Task` in tests/program_probes.py says how.

#include "workbench.hpp"

enum Task {
    WORDS, HALF_WORDS, DOUBLES, FLOATS, REACHES_ONE, TYPED, ARRAY, FLOAT_ARRAY, NUMBER, INTEGER,
    SMALL_INTEGER, HAS, REFUSES, UNSUPPORTED, MISSPELT, PRINTS, PRINTS_AND_CRASHES, RARELY_REFUSES
};

template <class T>
std::vector<T> words_as(workbench::Call& call) {
    const std::vector<std::uint64_t> words = call.draws([&] { return call.rng(); });
    std::vector<T> values(words.size() * 8 / sizeof(T));
    if (!words.empty()) std::memcpy(values.data(), words.data(), words.size() * 8);
    return values;
}

workbench::Values typed(workbench::Call& call) {
    switch (call.integer<int>("n")) {
    case 0: return workbench::Values::float16(words_as<std::uint16_t>(call));
    case 1: return workbench::Values::bfloat16(words_as<std::uint16_t>(call));
    case 2: return words_as<float>(call);
    case 3: return words_as<double>(call);
    case 4: return words_as<std::int8_t>(call);
    case 5: return words_as<std::int16_t>(call);
    case 6: return words_as<std::int32_t>(call);
    case 7: return words_as<std::int64_t>(call);
    case 8: return words_as<std::uint8_t>(call);
    case 9: return words_as<std::uint16_t>(call);
    case 10: return words_as<std::uint32_t>(call);
    case 11: return words_as<std::uint64_t>(call);
    default: return call.draws([&] { return call.rng() >> 63 == 1; });
    }
}

std::vector<double> array(workbench::Call& call) {
    std::vector<double> values;
    for (std::size_t length : call.shape("x")) values.push_back(length);
    for (double value : call.array("x")) values.push_back(value);
    return values;
}

double reaching_one(double u) { return u > 1 - 1e-11 ? 1 : u; }

workbench::Values sampler(workbench::Call& call) {
    const auto size = call.integer<std::size_t>("size");
    const auto uniform = [&] { return (call.rng() >> 11) / 9007199254740992.0; };
    workbench::Rng32 rng32(call.rng);
    switch (call.integer<int>("task")) {
    case WORDS: return words_as<std::uint64_t>(call);
    case HALF_WORDS: return call.draws(rng32);
    case DOUBLES: return call.draws(uniform);
    case FLOATS: return call.draws([&] { return (rng32() >> 8) / 16777216.0f; });
    case REACHES_ONE: return call.draws([&] { return reaching_one(uniform()); });
    case TYPED: return typed(call);
    case ARRAY: return array(call);
    case FLOAT_ARRAY: return call.array<float>("x");
    case NUMBER: return std::vector<double>(size, call.number("x"));
    case INTEGER: return std::vector<std::int64_t>(size, call.integer("n"));
    case SMALL_INTEGER: return std::vector<std::int32_t>(size, call.integer<std::int32_t>("n"));
    case HAS: return std::vector<bool>(size, call.has("n"));
    case REFUSES: call.rng(); throw std::domain_error(std::to_string(size) + " is\ntoo many: é");
    case UNSUPPORTED: throw workbench::Unsupported("not offered");
    case MISSPELT: return std::vector<double>(size, call.number("sise"));
    case PRINTS: std::cout << "reply"; break;
    case PRINTS_AND_CRASHES: std::cout << "last words\n"; std::abort();
    case RARELY_REFUSES:
        if (uniform() < 0.05) throw std::domain_error("unlucky");
        std::cout << "passed" << std::endl;
    }
    return std::vector<bool>(size, true);
}

int main() { return workbench::serve("rng, task, n=0, x=0, size", sampler); }
