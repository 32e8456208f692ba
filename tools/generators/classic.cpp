// Writes a classic generator's outputs to standard output, without end: ./classic NAME
//
// Each starts from a fixed state. Where its authors or a standard give one, it is that one, so that
// the outputs can be compared with published values.

#include <cstdint>
#include <cstdio>
#include <map>
#include <random>
#include <string>
#include <vector>

using u32 = std::uint32_t;
using u64 = std::uint64_t;

// The top 32 bits of x -> a x + c, modulo 2^bits.
template <u64 a, u64 c, int bits, u64 seed>
struct TopOfCongruential {
    u64 x = seed;
    u32 operator()() {
        x = a * x + c;
        return u32(x >> (bits - 32));
    }
};

using Randu = std::linear_congruential_engine<u32, 65539, 0, 1u << 31>;
// This state is that of Java's new Random(42).
using Drand48 = TopOfCongruential<0x5DEECE66D, 11, 48, 0x5DEECE66D ^ 42>;
using Mmix = TopOfCongruential<6364136223846793005, 1442695040888963407, 64, 1>;

// Each state is the sum of those 3 and 31 before it. The output drops the lowest bit.
struct GlibcRandom {
    u32 recent[32];
    unsigned count = 0;
    GlibcRandom() {
        for (u64 x = 1; count < 31; x = 16807 * x % 2147483647) recent[count++] = u32(x);
        for (; count < 34; count++) recent[count % 32] = recent[count - 31];
        while (count < 344) (*this)();
    }
    u32 operator()() {
        u32 sum = recent[(count - 3) % 32] + recent[(count - 31) % 32];
        recent[count++ % 32] = sum;
        return sum >> 1;
    }
};

// Two multiply-with-carry generators, each of which gives 16 bits.
struct Mwc1616 {
    u32 high = 362436069, low = 521288629;
    u32 operator()() {
        high = 36969 * (high & 0xFFFF) + (high >> 16);
        low = 18000 * (low & 0xFFFF) + (low >> 16);
        return (high << 16) + (low & 0xFFFF);
    }
};

// Multiply with carry: the low half of the state is the output, and the high half is the carry.
struct Mwc64 {
    u64 state = u64(7654321) << 32 | 521288629;
    u32 operator()() { return u32(state = 698769069 * (state & 0xFFFFFFFF) + (state >> 32)); }
};

struct Xorshift32 {
    u32 x = 2463534242;
    u32 operator()() {
        x ^= x << 13;
        x ^= x >> 17;
        x ^= x << 5;
        return x;
    }
};

struct Xorshift128 {
    u32 state[4] = {123456789, 362436069, 521288629, 88675123};
    u32 operator()() {
        u32 oldest = state[0] ^ state[0] << 11;
        for (int i = 0; i < 3; i++) state[i] = state[i + 1];
        state[3] ^= state[3] >> 19 ^ oldest ^ oldest >> 8;
        return state[3];
    }
};

struct Xorshift128Plus {
    u64 older = 0x9E3779B97F4A7C15, newer = 0xBF58476D1CE4E5B9;
    u64 operator()() {
        u64 mixed = older ^ older << 23;
        older = newer;
        newer ^= newer >> 26 ^ mixed ^ mixed >> 17;
        return older + newer;
    }
};

struct Xoshiro256Plus {
    u64 s[4] = {0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x2545F4914F6CDD1D};
    u64 operator()() {
        u64 sum = s[0] + s[3], shifted = s[1] << 17;
        s[2] ^= s[0];
        s[3] ^= s[1];
        s[1] ^= s[2];
        s[0] ^= s[3];
        s[2] ^= shifted;
        s[3] = s[3] << 45 | s[3] >> 19;
        return sum;
    }
};

struct Well512 {
    u32 state[16];
    unsigned place = 0;
    Well512() {
        Mmix seeds;
        for (u32& word : state) word = seeds();
    }
    u32& at(unsigned offset) { return state[(place + offset) % 16]; }
    u32 operator()() {
        u32 z0 = at(15);
        u32 z1 = at(0) ^ at(0) << 16 ^ at(13) ^ at(13) << 15;
        u32 z2 = at(9) ^ at(9) >> 11;
        u32 z3 = at(0) = z1 ^ z2;
        at(15) = z0 ^ z0 << 2 ^ z1 ^ z1 << 18 ^ z2 << 28 ^ z3 ^ (z3 << 5 & 0xDA442D24);
        place += 15;
        return at(0);
    }
};

template <class Generator, class Word = u32>
void write_outputs() {
    Generator next;
    std::vector<Word> block(1 << 14);
    do {
        for (Word& word : block) word = Word(next());
    } while (std::fwrite(block.data(), sizeof(Word), block.size(), stdout) == block.size());
}

int main(int argc, char** argv) {
    const std::map<std::string, void (*)()> writers = {
        {"RANDU", write_outputs<Randu>},
        {"minstd_rand", write_outputs<std::minstd_rand>},
        {"drand48", write_outputs<Drand48>},
        {"MMIX", write_outputs<Mmix>},
        {"random()", write_outputs<GlibcRandom>},
        {"ranlux24_base", write_outputs<std::ranlux24_base>},
        {"MWC1616", write_outputs<Mwc1616>},
        {"MWC64", write_outputs<Mwc64>},
        {"xorshift32", write_outputs<Xorshift32>},
        {"xorshift128", write_outputs<Xorshift128>},
        {"xorshift128+", write_outputs<Xorshift128Plus, u64>},
        {"xoshiro256+", write_outputs<Xoshiro256Plus, u64>},
        {"WELL512a", write_outputs<Well512>},
        {"MT19937", write_outputs<std::mt19937>},
    };
    if (argc != 2 || !writers.count(argv[1])) {
        std::fputs("Name one generator:", stderr);
        for (const auto& writer : writers) std::fprintf(stderr, " %s", writer.first.c_str());
        std::fputs("\n", stderr);
        return 2;
    }
    writers.at(argv[1])();
}
