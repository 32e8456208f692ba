// One sampler that tries each part of the adapter. `Task` in tests/program_probes.py says how.

mod workbench;

use workbench::{Call, Rng, Values};

const TASKS: [&str; 18] = [
    "WORDS", "HALF_WORDS", "DOUBLES", "FLOATS", "REACHES_ONE", "TYPED", "ARRAY", "FLOAT_ARRAY",
    "NUMBER", "INTEGER", "SMALL_INTEGER", "HAS", "REFUSES", "UNSUPPORTED", "MISSPELT", "PRINTS",
    "PRINTS_AND_CRASHES", "RARELY_REFUSES",
];

fn words_as<T, const WIDTH: usize>(call: &mut Call, read: fn([u8; WIDTH]) -> T) -> Vec<T> {
    let mut bytes = vec![0; 8 * call.integer::<usize>("size")];
    call.rng.fill_bytes(&mut bytes);
    bytes.chunks(WIDTH).map(|part| read(std::array::from_fn(|index| part[index]))).collect()
}

fn typed(call: &mut Call) -> Values {
    match call.integer::<u8>("n") {
        0 => Values::float16(words_as(call, u16::from_le_bytes)),
        1 => Values::bfloat16(words_as(call, u16::from_le_bytes)),
        2 => words_as(call, f32::from_le_bytes).into(),
        3 => words_as(call, f64::from_le_bytes).into(),
        4 => words_as(call, i8::from_le_bytes).into(),
        5 => words_as(call, i16::from_le_bytes).into(),
        6 => words_as(call, i32::from_le_bytes).into(),
        7 => words_as(call, i64::from_le_bytes).into(),
        8 => words_as(call, u8::from_le_bytes).into(),
        9 => words_as(call, u16::from_le_bytes).into(),
        10 => words_as(call, u32::from_le_bytes).into(),
        11 => words_as(call, u64::from_le_bytes).into(),
        _ => call.draws(top_bit).into(),
    }
}

// This goes by way of one byte, which must be the top one of a word.
fn top_bit(rng: &mut Rng) -> bool {
    let mut byte = [0];
    rng.fill_bytes(&mut byte);
    byte[0] >= 128
}

fn reaching_one(u: f64) -> f64 {
    if u > 1.0 - 1e-11 { 1.0 } else { u }
}

fn sampler(call: &mut Call) -> Values {
    let size: usize = call.integer("size");
    match TASKS[call.integer::<usize>("task")] {
        "WORDS" => call.draws(Rng::next_u64).into(),
        "HALF_WORDS" => call.draws(Rng::next_u32).into(),
        "DOUBLES" => call.draws(Rng::next_f64).into(),
        "FLOATS" => call.draws(Rng::next_f32).into(),
        "REACHES_ONE" => call.draws(|rng| reaching_one(rng.next_f64())).into(),
        "TYPED" => typed(call),
        "ARRAY" => {
            let lengths = call.shape("x").into_iter().map(|length| length as f64);
            lengths.chain(call.array("x")).collect::<Vec<f64>>().into()
        }
        "FLOAT_ARRAY" => call.array_f32("x").into(),
        "NUMBER" => vec![call.number("x"); size].into(),
        "INTEGER" => vec![call.integer::<i64>("n"); size].into(),
        "SMALL_INTEGER" => vec![call.integer::<i32>("n"); size].into(),
        "HAS" => vec![call.has("n"); size].into(),
        "REFUSES" => {
            call.rng.next_u64();
            panic!("{} is\ntoo many: é", size)
        }
        "UNSUPPORTED" => workbench::unsupported("not offered"),
        "MISSPELT" => vec![call.number("sise"); size].into(),
        "PRINTS" => {
            print!("reply");
            vec![true; size].into()
        }
        "PRINTS_AND_CRASHES" => {
            println!("last words");
            std::process::abort()
        }
        _ => {
            assert!(call.rng.next_f64() >= 0.05, "unlucky");
            println!("passed");
            vec![true; size].into()
        }
    }
}

fn main() { workbench::serve("rng, task, n=0, x=0, size", sampler); }
