// Lets the `workbench` command judge a sampler that is written in C++. Copy this one file, which
// needs only C++11 and its standard library. It speaks version 1 of the workbench's protocol, on a
// little-endian machine. SPDX-License-Identifier: Apache-2.0
//
//     workbench::Values sampler(workbench::Call& call) {
//         std::normal_distribution<double> normal(call.number("loc"), call.number("scale"));
//         return call.draws([&] { return normal(call.rng); });
//     }
//
//     int main() { return workbench::serve("rng, loc=0, scale=1, size", sampler); }
//
// `serve` reads requests from standard input, calls the sampler for each, and writes back its
// values. The sampler may print, and may throw to refuse an input.

#ifndef WORKBENCH_HPP
#define WORKBENCH_HPP

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#else
#include <unistd.h>
#endif

namespace workbench {

// Throw this for an input that the sampler does not offer. The validator skips that case.
struct Unsupported : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The adapter throws this for a mistake in the wrapping, which is no fault of the sampler.
struct Misuse : std::logic_error {
    using std::logic_error::logic_error;
};

// A UniformRandomBitGenerator. It is std::mt19937_64, except that the validator may put words of
// its own choosing at some positions, to reach inputs that are too rare to draw.
class Rng {
public:
    using result_type = std::uint64_t;
    static constexpr result_type min() { return 0; }
    static constexpr result_type max() { return ~result_type(0); }

    explicit Rng(std::uint64_t seed) : engine_(seed) {}

    result_type operator()() {
        result_type word = engine_();
        if (next_forced_ < forced_->size() && (*forced_)[next_forced_].position == position_) {
            word = (*forced_)[next_forced_++].word;
        }
        ++position_;
        return word;
    }

    void discard(std::uint64_t count) {
        while (count--) (*this)();
    }

    // The number of words that have been taken since the seed.
    std::uint64_t position() const { return position_; }

    // Hand out this word at this position. Force positions in rising order.
    void force(std::uint64_t position, std::uint64_t word) { forced_->push_back({position, word}); }

    void forget_forced_words() {
        forced_->clear();
        next_forced_ = 0;
    }

private:
    struct Forced {
        std::uint64_t position, word;
    };

    std::mt19937_64 engine_;
    std::uint64_t position_ = 0;
    // Copies share the list, so that a sampler which copies its generator does not crawl.
    std::shared_ptr<std::vector<Forced>> forced_ = std::make_shared<std::vector<Forced>>();
    std::size_t next_forced_ = 0;
};

// The same generator with 32 bits a word, for a sampler that is meant for std::mt19937:
//     workbench::Rng32 rng(call.rng);
class Rng32 {
public:
    using result_type = std::uint32_t;
    static constexpr result_type min() { return 0; }
    static constexpr result_type max() { return ~result_type(0); }

    explicit Rng32(Rng& whole) : whole_(&whole) {}
    result_type operator()() { return static_cast<result_type>((*whole_)() >> 32); }

private:
    Rng* whole_;
};

// What a sampler returns: its values in one run, row by row. Any std::vector of floats, doubles,
// integers or bools becomes one by itself.
class Values {
public:
    template <class T>
    Values(std::vector<T> values) : Values(std::move(values), type_name<T>(), read_number<T>) {}

    Values(const std::vector<bool>& values)
        : Values(std::vector<std::uint8_t>(values.begin(), values.end()), "bool",
                 read_number<std::uint8_t>) {}

    // These two take a vector of any type of two bytes, such as _Float16, __half or uint16_t.
    template <class T>
    static Values float16(std::vector<T> values) {
        static_assert(sizeof(T) == 2, "a float16 has two bytes");
        return Values(std::move(values), "float16", read_short_float<10>);
    }

    template <class T>
    static Values bfloat16(std::vector<T> values) {
        static_assert(sizeof(T) == 2, "a bfloat16 has two bytes");
        return Values(std::move(values), "bfloat16", read_short_float<7>);
    }

    std::size_t size() const { return size_; }
    double operator[](std::size_t index) const { return read_(bytes_ + index * width_); }

    const std::string& type() const { return type_; }
    const char* bytes() const { return bytes_; }
    std::size_t byte_count() const { return size_ * width_; }

private:
    using Reader = double (*)(const char*);

    template <class T>
    Values(std::vector<T>&& values, std::string type, Reader read)
        : type_(std::move(type)), read_(read), size_(values.size()), width_(sizeof(T)) {
        auto kept = std::make_shared<std::vector<T>>(std::move(values));
        bytes_ = reinterpret_cast<const char*>(kept->data());
        owner_ = kept;
    }

    template <class T>
    static std::string type_name() {
        static_assert(std::is_arithmetic<T>::value && sizeof(T) <= 8,
                      "return a flat vector of numbers of up to 64 bits; see also Values::float16");
        const char* family = std::is_floating_point<T>::value ? "float"
                             : std::is_signed<T>::value       ? "int"
                                                              : "uint";
        return family + std::to_string(8 * sizeof(T));
    }

    template <class T>
    static double read_number(const char* bytes) {
        T value;
        std::memcpy(&value, bytes, sizeof value);
        return static_cast<double>(value);
    }

    // Decode a float of 16 bits: a sign, an exponent, and then so many bits of fraction.
    template <int FractionBits>
    static double read_short_float(const char* bytes) {
        const int bits = static_cast<int>(read_number<std::uint16_t>(bytes));
        const int top_exponent = 0x7fff >> FractionBits;
        const int exponent = (bits >> FractionBits) & top_exponent;
        const double fraction = std::ldexp(bits & ((1 << FractionBits) - 1), -FractionBits);
        double size = std::ldexp(1 + fraction, exponent - top_exponent / 2);
        if (exponent == 0) size = std::ldexp(fraction, 1 - top_exponent / 2);
        if (exponent == top_exponent) size = fraction > 0 ? NAN : INFINITY;
        return bits >> 15 ? -size : size;
    }

    std::string type_;
    Reader read_;
    std::size_t size_, width_;
    const char* bytes_;
    std::shared_ptr<void> owner_;
};

// One call of the sampler: its generator, and its arguments by the names in the signature.
class Call {
public:
    Rng rng;

    explicit Call(std::uint64_t seed) : rng(seed) {}

    // Whether the call has this argument. One that is switched off, as top_k may be, is left out.
    bool has(const std::string& name) const { return arguments_.count(name) > 0; }

    double number(const std::string& name) const {
        const Argument& argument = find(name);
        if (!argument.shape.empty()) throw Misuse(name + " is an array; read it with call.array");
        return argument.values[0];
    }

    // A whole number. One that does not fit the type, as 2^40 does not fit an int, is refused.
    template <class T = std::int64_t>
    T integer(const std::string& name) const {
        const Argument& argument = find(name);
        std::int64_t value = argument.whole;
        if (!argument.is_whole) {
            const double given = number(name);
            if (!std::isfinite(given) || given != std::floor(given)) {
                throw Misuse(name + " is no whole number; read it with call.number");
            }
            const double limit = std::ldexp(1.0, 63);
            if (given < -limit || given >= limit) {
                throw std::out_of_range(name + " does not fit its type");
            }
            value = static_cast<std::int64_t>(given);
        }
        const T narrowed = static_cast<T>(value);
        if (static_cast<std::int64_t>(narrowed) != value || (value < 0 && narrowed > 0)) {
            const std::string setting = name + " = " + std::to_string(value);
            throw std::out_of_range(setting + " does not fit its type");
        }
        return narrowed;
    }

    // An array's values, row by row. In an audit they are exact in the dtype that was asked for.
    template <class T = double>
    std::vector<T> array(const std::string& name) const {
        const std::vector<double>& values = find(name).values;
        return std::vector<T>(values.begin(), values.end());
    }

    std::vector<std::size_t> shape(const std::string& name) const { return find(name).shape; }

    // Call `draw` as many times as the argument `size` says, and gather the numbers that it gives.
    template <class Draw>
    auto draws(Draw draw) -> std::vector<typename std::decay<decltype(draw())>::type> {
        const std::size_t size = integer<std::size_t>("size");
        std::vector<typename std::decay<decltype(draw())>::type> values;
        values.reserve(size);
        for (std::size_t index = 0; index < size; ++index) values.push_back(draw());
        return values;
    }

    // `serve` fills a call through the methods below, and so does a witness in a report.

    void set_integer(const std::string& name, std::int64_t value) {
        arguments_[name] = Argument{{}, {static_cast<double>(value)}, true, value};
    }

    void set_number(const std::string& name, double value) { set_array(name, {}, {value}); }

    // If there are fewer values than the shape holds, they are repeated.
    void set_array(const std::string& name, std::vector<std::size_t> shape,
                   std::vector<double> values) {
        std::size_t count = 1;
        for (std::size_t length : shape) count *= length;
        const std::size_t given = values.size();
        values.resize(count);
        for (std::size_t i = given; i < count; ++i) values[i] = values[i - given];
        arguments_[name] = Argument{std::move(shape), std::move(values), false, 0};
    }

    void forget_arguments() { arguments_.clear(); }

private:
    struct Argument {
        std::vector<std::size_t> shape;
        std::vector<double> values;
        // A double cannot hold every int64, so a whole number is also kept as it came.
        bool is_whole;
        std::int64_t whole;
    };

    const Argument& find(const std::string& name) const {
        const auto found = arguments_.find(name);
        if (found != arguments_.end()) return found->second;
        throw Misuse("the sampler reads " + name + ", which this call does not have; name it in "
                     "the signature, and if it can be switched off, ask call.has first");
    }

    std::map<std::string, Argument> arguments_;
};

namespace protocol {

// Read one line of a request. The program ends when its input does.
inline std::istringstream read_line() {
    std::string line;
    for (int byte; (byte = std::getc(stdin)) != '\n'; line += static_cast<char>(byte)) {
        if (byte == EOF) std::exit(0);
    }
    return std::istringstream(line);
}

template <class T>
std::vector<T> read_binary(std::size_t count) {
    std::vector<T> values(count);
    if (count && std::fread(values.data(), sizeof(T), count, stdin) != count) std::exit(0);
    return values;
}

inline void read_argument(Call& call) {
    std::istringstream line = read_line();
    std::string name, form;
    std::int64_t value_or_axes = 0;
    line >> name >> form >> value_or_axes;
    if (form == "integer") return call.set_integer(name, value_or_axes);
    std::vector<std::size_t> shape(static_cast<std::size_t>(value_or_axes));
    std::size_t count = 1;
    for (std::size_t& length : shape) {
        line >> length;
        count *= length;
    }
    call.set_array(name, shape, read_binary<double>(count));
}

// Fill `call` from the next request. `seed` is the seed that its generator was last started from.
inline void read_request(Call& call, std::uint64_t& seed) {
    std::string head;
    std::uint64_t new_seed = 0, skip = 0;
    std::size_t forced_count = 0, argument_count = 0;
    read_line() >> head >> new_seed >> skip >> forced_count >> argument_count;

    // The Mersenne Twister cannot jump, so it is started again only if it cannot just go on.
    if (new_seed != seed || skip < call.rng.position()) call.rng = Rng(seed = new_seed);
    call.rng.forget_forced_words();
    call.rng.discard(skip - call.rng.position());
    const std::vector<std::uint64_t> pairs = read_binary<std::uint64_t>(2 * forced_count);
    for (std::size_t index = 0; index < pairs.size(); index += 2) {
        call.rng.force(pairs[index], pairs[index + 1]);
    }

    call.forget_arguments();
    while (argument_count--) read_argument(call);
}

// Keep the real standard output for the replies, and send all later printing to standard error.
inline std::FILE* take_standard_output() {
#ifdef _WIN32
    const int replies = _dup(1);
    _dup2(2, 1);
    _setmode(0, _O_BINARY);
    _setmode(replies, _O_BINARY);
    return _fdopen(replies, "wb");
#else
    const int replies = dup(1);
    dup2(2, 1);
    return fdopen(replies, "wb");
#endif
}

inline std::string toolchain() {
#if defined(__clang__)
    std::string text = "clang " + std::to_string(__clang_major__);
#elif defined(__GNUC__)
    std::string text = "g++ " __VERSION__;
#elif defined(_MSC_VER)
    std::string text = "MSVC " + std::to_string(_MSC_VER);
#else
    std::string text = "an unknown compiler";
#endif
#if defined(_LIBCPP_VERSION)
    text += " with libc++ " + std::to_string(_LIBCPP_VERSION);
#elif defined(_GLIBCXX_RELEASE)
    text += " with libstdc++ " + std::to_string(_GLIBCXX_RELEASE);
#endif
    return text;
}

}  // namespace protocol

// Answer the validator's requests until it has no more. `sampler` takes a `Call&`, and returns
// `Values` or a std::vector. `signature` names its arguments, as in "rng, loc=0, scale=1, size".
template <class Sampler>
int serve(const std::string& signature, Sampler sampler) {
    std::FILE* const replies = protocol::take_standard_output();
    // A line that the sampler prints just before it crashes must not be lost in a buffer.
    std::fflush(stdout);
    std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
    std::fprintf(replies, "workbench-protocol 1\ncpp\n%s\n%s\n", protocol::toolchain().c_str(),
                 signature.c_str());
    std::fflush(replies);

    std::uint64_t seed = 0;
    Call call(seed);
    const auto reply = [&](const char* type, std::size_t count, const char* bytes,
                           std::size_t byte_count) {
        // What the sampler printed should be seen even if a later call crashes.
        std::cout.flush();
        std::fflush(stdout);
        std::fprintf(replies, "reply %s %zu %llu\n", type, count,
                     static_cast<unsigned long long>(call.rng.position()));
        if (byte_count) std::fwrite(bytes, 1, byte_count, replies);
        std::fputs("end\n", replies);
        std::fflush(replies);
    };
    const auto reply_with_text = [&](const char* type, const char* text) {
        reply(type, std::strlen(text), text, std::strlen(text));
    };

    while (true) {
        protocol::read_request(call, seed);
        try {
            const Values values = sampler(call);
            reply(values.type().c_str(), values.size(), values.bytes(), values.byte_count());
        } catch (const Misuse& error) {
            reply_with_text("misused", error.what());
        } catch (const Unsupported& error) {
            reply_with_text("unsupported", error.what());
        } catch (const std::exception& error) {
            reply_with_text("raised", error.what());
        } catch (...) {
            reply_with_text("raised", "something that is no std::exception");
        }
    }
}

}  // namespace workbench

#endif
