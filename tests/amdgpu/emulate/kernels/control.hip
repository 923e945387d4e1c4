KERNEL(collatz) {
    u32 value = Inputs{in}.word(0) % 1000 + 1;
    u32 steps = 0;
    for (; value != 1 && steps < n * 3; ++steps)
        value = value % 2 == 0 ? value / 2 : value * 3 + 1;
    Outputs{out} << steps << value;
}

KERNEL(mandelbrot) {
    const float re = static_cast<float>(id() % 24) * 0.11F - 2;
    const float im = static_cast<float>(id() / 24) * 0.08F;
    float x = 0;
    float y = 0;
    u32 steps = 0;
    for (; steps < n && x * x + y * y < 4; ++steps) {
        const float next = x * x - y * y + re;
        y = 2 * x * y + im;
        x = next;
    }
    Outputs{out} << steps << x << y;
}

KERNEL(nested_branches) {
    const Inputs inputs{in};
    u32 sum = 0;
    for (u32 k = 0; k < n; ++k) {
        const u32 word = inputs.word(k);
        if (word % 11 == 0)
            continue;
        switch (word % 5) {
        case 0: sum += in[word % input_words]; break;
        case 1: sum ^= word; [[fallthrough]];
        case 2: sum *= 3; break;
        case 3:
            for (u32 bits = word % 64; bits != 0; bits &= bits - 1)
                sum += bits;
            break;
        default:
            if (word % 64 == 4)
                return;
        }
        out[id()] = sum;
    }
}

[[gnu::noinline]] DEVICE u32 fibonacci(u32 k) { return k < 2 ? k : fibonacci(k - 1) * 3 + fibonacci(k - 2); }
[[gnu::noinline]] DEVICE u32 square(u32 k) { return k * k; }

KERNEL(calls) {
    const u32 k = Inputs{in}.word(0) % 7;
    u32 (*const function)(u32) = id() % 3 == 0 ? fibonacci : square;
    Outputs{out} << fibonacci(k) + n << function(k + 1);
}

KERNEL(binary_search) {
    const u32 wanted = Inputs{in}.word(0) % 100000;
    u32 low = 0;
    for (u32 high = input_words; low < high;) {
        const u32 middle = (low + high) / 2;
        if (middle * 25 + in[middle] % 25 < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    Outputs{out} << low << threads_in_group() << threads_in_grid() + n;
}
