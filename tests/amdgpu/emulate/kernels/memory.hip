KERNEL(grid_stride_copy) {
    struct alignas(16) Four {
        u32 words[4];
    };
    struct Three {
        u32 words[3];
    };
    for (u32 i = id(); i < 1000; i += threads_in_grid()) {
        reinterpret_cast<Four*>(out)[999 - i] = reinterpret_cast<const Four*>(in)[i];
        reinterpret_cast<Three*>(out + 4000)[i] = reinterpret_cast<const Three*>(in + n)[i];
    }
    u64 unaligned = 0;
    __builtin_memcpy(&unaligned, reinterpret_cast<const u8*>(in) + id() * 3, sizeof unaligned);
    __builtin_memcpy(reinterpret_cast<u8*>(out + 8000) + id() * 7, &unaligned, 7);
}

KERNEL(stencil) {
    const u32* centre = in + id() + 100;
    Outputs{out} << centre[-100] + centre[-1] * 2 + centre[0] * 4 + centre[1] * 2 + centre[n] + centre[2000];
}

KERNEL(private_sort) {
    u32 values[70];
    for (u32 k = 0; k < n; ++k) {
        const u32 value = Inputs{in}.word(k);
        u32 at = k;
        for (; at > 0 && values[at - 1] > value; --at)
            values[at] = values[at - 1];
        values[at] = value;
    }
    Outputs{out} << values[0] << values[id() % n] << reinterpret_cast<const u8*>(values)[id() % 100] + 0;
}

KERNEL(indexed_registers) {
    using Sixteen [[gnu::vector_size(64)]] = u32;
    Sixteen values;
    for (u32 k = 0; k < 16; ++k)
        values[k] = Inputs{in}.word(k);
    for (u32 k = 0; k < n; ++k)
        values[in[k] % 16] += values[in[k + 50] % 16];
    Outputs{out} << values[n % 16] << values[0] << values[15];
}

CONSTANT const u16 primes[]{2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59};

KERNEL(constant_table) { Outputs{out} << primes[Inputs{in}.word(0) % 17] + 0 << primes[n % 17] + 0; }

[[gnu::noinline]] DEVICE u32 bump(u32* anywhere, u32 by) { return *anywhere += by; }

/// One pointer, and in one wave three address spaces.
KERNEL(flat_pointers) {
    SHARED u32 shared[group_size];
    u32 own = in[id()];
    shared[thread()] = n;
    u32* const places[]{&own, &shared[thread()], &out[20000 + id()]};
    Outputs{out} << bump(places[id() % 3], id()) << own << shared[thread()];
}

KERNEL(global_atomics) {
    const u32 word = Inputs{in}.word(0);
    __atomic_fetch_add(&out[word % 16], word, __ATOMIC_RELAXED);
    __atomic_fetch_add(&out[16], word % 100, __ATOMIC_RELAXED);
    __atomic_fetch_or(&out[17 + word % 4], 1U << id() % 32, __ATOMIC_RELAXED);
    __atomic_fetch_xor(&out[21], word, __ATOMIC_SEQ_CST);
    __atomic_fetch_sub(reinterpret_cast<u64*>(out) + 16 + word % 2, u64{word} << 9, __ATOMIC_RELAXED);
    for (u32 seen = 0; !__atomic_compare_exchange_n(&out[40 + word % 8], &seen, most(seen, word), false,
                                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED);) {
    }
    __atomic_fetch_add(&out[1000 + __atomic_fetch_add(&out[50], 1, __ATOMIC_RELAXED)], n, __ATOMIC_RELAXED);
    out[3000 + id()] = __atomic_exchange_n(&out[2000 + id()], word, __ATOMIC_RELAXED) + 1;
}
