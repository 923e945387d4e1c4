#include "run/stored_tensor.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace gemmery {
namespace {

constexpr std::uint64_t always_dense_bytes = 16 << 20;
constexpr std::uint64_t guard_bytes = 512;

/// Elements of any width, packed from the lowest bit up.
class Elements {
public:
    Elements(std::span<std::byte> bytes, DType type) : bytes_(bytes.data()), bits_(bits_of(type)) {}

    std::uint64_t get(std::uint64_t index) const {
        switch (bits_) {
        case 8: return whole<std::uint8_t>(index);
        case 16: return whole<std::uint16_t>(index);
        case 32: return whole<std::uint32_t>(index);
        case 64: return whole<std::uint64_t>(index);
        default: break;
        }
        const Field field = field_of(index);
        return (field.window & field.mask) >> field.shift;
    }

    void set(std::uint64_t index, std::uint64_t bits) {
        switch (bits_) {
        case 8: return set_whole<std::uint8_t>(index, bits);
        case 16: return set_whole<std::uint16_t>(index, bits);
        case 32: return set_whole<std::uint32_t>(index, bits);
        case 64: return set_whole<std::uint64_t>(index, bits);
        default: break;
        }
        const Field field = field_of(index);
        const std::uint64_t window = (field.window & ~field.mask) | (bits << field.shift & field.mask);
        std::memcpy(field.first, &window, field.size);
    }

    /// The bits of an element among bytes that are all `fill`.
    std::uint64_t filled(std::uint64_t index, std::byte fill) const {
        return std::to_integer<std::uint64_t>(fill) * 0x0101010101010101 >> (index * bits_ % 8);
    }

private:
    /// The one or two bytes that hold a narrow element.
    struct Field {
        std::byte* first;
        std::size_t size;
        std::uint64_t shift, mask, window;
    };

    Field field_of(std::uint64_t index) const {
        const std::uint64_t shift = index * bits_ % 8;
        Field field{bytes_ + index * bits_ / 8, shift + bits_ > 8 ? 2U : 1U, shift, ((1ULL << bits_) - 1) << shift, 0};
        std::memcpy(&field.window, field.first, field.size);
        return field;
    }
    template <typename Word> Word whole(std::uint64_t index) const {
        Word word;
        std::memcpy(&word, bytes_ + index * sizeof word, sizeof word);
        return word;
    }
    template <typename Word> void set_whole(std::uint64_t index, std::uint64_t bits) {
        std::memcpy(bytes_ + index * sizeof(Word), &bits, sizeof(Word));
    }

    std::byte* bytes_;
    std::uint64_t bits_;
};

} // namespace

std::byte poison_of(DType type) {
    if (type == DType::f8_fnuz || type == DType::bf8_fnuz)
        return std::byte{0x80};
    return is_integer(type) ? std::byte{0xa5} : std::byte{0xff};
}

std::uint64_t encode_input(DType type, double value) {
    const std::uint64_t bits = encode(type, value);
    return std::isinf(value) && decode(type, bits + 1) == value ? bits + 1 : bits;
}

template <typename Visit> void StoredTensor::each_element(Visit visit) const {
    const auto& [batches, rows, columns] = tensor_.shape;
    const std::int64_t row_stride = tensor_.strides[row_axis].value;
    const std::int64_t column_stride = tensor_.strides[column_axis].value;
    // Square patches suit the caches whichever axis is contiguous.
    constexpr std::int64_t patch = 32;
    for (std::int64_t batch = 0; batch < batches.value; ++batch)
        for (std::int64_t top = 0; top < rows.value; top += patch)
            for (std::int64_t left = 0; left < columns.value; left += patch)
                for (std::int64_t row = top; row < std::min(top + patch, rows.value); ++row) {
                    const std::int64_t index = (batch * rows.value + row) * columns.value;
                    const std::int64_t offset = batch * tensor_.strides[batch_axis].value + row * row_stride;
                    for (std::int64_t column = left, end = std::min(left + patch, columns.value); column < end;
                         ++column)
                        visit(index + column, offset + column * column_stride);
                }
}

std::uint64_t StoredTensor::element_bytes() const {
    const auto& [batches, rows, columns] = tensor_.shape;
    return (static_cast<std::uint64_t>(batches.value * rows.value * columns.value) * bits_of(tensor_.dtype) + 7) / 8;
}

bool StoredTensor::sparse() const { return buffer_.bytes().size() > std::max(always_dense_bytes, 4 * element_bytes()); }

std::vector<std::span<std::byte>> StoredTensor::guarded_parts() {
    const std::span<std::byte> bytes = buffer_.bytes();
    if (!sparse())
        return {bytes};
    const Axis along = tensor_.contiguous_axis();
    const Axis across = along == row_axis ? column_axis : row_axis;
    const std::uint64_t bits = bits_of(tensor_.dtype);
    std::vector<std::span<std::byte>> parts;
    for (std::int64_t batch = 0; batch < tensor_.shape[batch_axis].value; ++batch)
        for (std::int64_t line = 0; line < tensor_.shape[across].value; ++line) {
            const std::uint64_t start =
                batch * tensor_.strides[batch_axis].value + line * tensor_.strides[across].value;
            const std::uint64_t first = std::max(start * bits / 8, guard_bytes) - guard_bytes;
            const std::uint64_t end = (start + tensor_.shape[along].value) * bits / 8 + guard_bytes;
            parts.push_back(bytes.subspan(first, std::min<std::uint64_t>(end, bytes.size()) - first));
        }
    return parts;
}

void StoredTensor::poison() {
    for (const std::span<std::byte> part : guarded_parts())
        std::ranges::fill(part, poison_of(tensor_.dtype));
}

void StoredTensor::store(std::span<const double> values) {
    Elements elements(buffer_.bytes(), tensor_.dtype);
    each_element(
        [&](std::size_t index, std::uint64_t at) { elements.set(at, encode_input(tensor_.dtype, values[index])); });
}

reference::Values StoredTensor::load() const {
    const Elements elements(buffer_.bytes(), tensor_.dtype);
    auto result = reference::Values::shaped_like(tensor_);
    each_element(
        [&](std::size_t index, std::uint64_t at) { result.values[index] = decode(tensor_.dtype, elements.get(at)); });
    return result;
}

std::optional<std::uint64_t> StoredTensor::find_stray_write() {
    if (buffer_.bytes().size() == element_bytes())
        return std::nullopt;
    const std::byte poison = poison_of(tensor_.dtype);
    Elements elements(buffer_.bytes(), tensor_.dtype);
    each_element([&](std::size_t /*index*/, std::uint64_t at) { elements.set(at, elements.filled(at, poison)); });
    for (const std::span<std::byte> part : guarded_parts())
        if (const auto stray = std::ranges::find_if(part, [&](std::byte byte) { return byte != poison; });
            stray != part.end())
            return &*stray - buffer_.bytes().data();
    return std::nullopt;
}

} // namespace gemmery
