extern "C" __attribute__((global)) void valu(float* out) {
    const unsigned id = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
    unsigned hash = id;
    float sum = 0;
    for (unsigned step = 0; step < 1000; ++step) {
        hash = (hash ^ hash >> 13) * 0x9e3779b1U + step;
        const float x = static_cast<float>(hash >> 8) * 0x1p-24F;
        const float y = ((x * 0.25F + 0.5F) * x - 1.0F) * x;
        sum += x < 0.5F ? y : __builtin_fmaxf(x * x, sum * 0.001F);
    }
    out[id] = sum;
}
