#include "reference/statement.hpp"

#include <fmt/ranges.h>

#include <map>
#include <utility>

namespace gemmery::reference {
namespace {

class Evaluator {
public:
    Evaluator(const Program& program, std::vector<std::vector<double>> inputs, const Options& options)
        : program_(program), tensors_(program, std::move(inputs)), options_(options) {
        for (const Statement& statement : program.statements) {
            last_writers_[statement.store.target.tensor] = &statement;
            for (const Node& node : statement.expressions.nodes())
                if (node.op == Op::load)
                    last_readers_[node.access.tensor] = &statement;
        }
    }

    void step(const Statement& statement, const Deliver& deliver) {
        const TensorId target = statement.store.target.tensor;
        if (program_[target].kind == Tensor::Kind::output)
            write_output(statement, deliver);
        else if (last_readers_.contains(target))
            tensors_.set_intermediate(statement.store.target, intermediate(statement));
        for (const auto& [id, reader] : last_readers_)
            if (reader == &statement)
                tensors_.release(id);
    }

private:
    /// The target's indices in the order of its subscripts, so that it is written from start to end.
    static std::vector<IndexId> order_of(const Store& store) {
        std::vector<IndexId> order;
        IndexSet seen;
        for (const Affine& subscript : store.target.subscripts)
            for (const IndexId index : subscript.indices() - seen) {
                order.push_back(index);
                seen |= index;
            }
        return tables_first(std::move(order), store.where);
    }

    std::optional<Field> intermediate(const Statement& statement) const {
        const Store& store = statement.store;
        try {
            const StatementEvaluator evaluator(program_, statement, tensors_, options_);
            Field field(evaluator.domain(order_of(store), store.where));
            Prepared value = evaluator.prepare(store.value, store.where);
            Point point;
            field.domain.each_line(point, [&](const Line& line, std::size_t start) {
                const Numbers numbers = evaluator.values(value, point, line);
                for (std::size_t place = 0; place < line.size(); ++place)
                    field.numbers.set(start + place, numbers[place]);
            });
            return field;
        } catch (const Unspecified&) {
            return std::nullopt;
        }
    }

    void write_output(const Statement& statement, const Deliver& deliver) {
        const TensorId id = statement.store.target.tensor;
        const std::size_t count = element_count(program_[id]);
        if (!outputs_.contains(id))
            outputs_[id] = {Values(), std::vector<bool>(count)};
        Expected& output = outputs_[id];
        try {
            scatter(statement, output);
        } catch (const Unspecified&) {
            output.unspecified = true;
        }
        if (last_writers_[id] == &statement) {
            output.is_read_later = last_readers_.contains(id);
            tensors_.set_output(id, deliver(id, output));
            outputs_.erase(id);
        }
    }

    void scatter(const Statement& statement, Expected& output) const {
        const Store& store = statement.store;
        const StatementEvaluator evaluator(program_, statement, tensors_, options_);
        const Domain domain = evaluator.domain(order_of(store), store.where);
        Prepared value = evaluator.prepare(store.value, store.where);
        output.numbers.allocate_once(output.written.size()); // now that the products have freed their matrices
        Point point;
        domain.each_line(point, [&](const Line& line, std::size_t start) {
            const Numbers numbers = evaluator.values(value, point, line);
            tensors_.subscripts().locate(store.target, point, line, [&](std::size_t place, const Location& element) {
                if (domain.is_hole(start + place) || element.kind == Location::Kind::outside)
                    return;
                if (element.kind == Location::Kind::unspecified)
                    throw Unspecified{};
                const bool again = output.written[element.position];
                if (again && !output.written_twice) {
                    line.move_to(place, point);
                    output.written_twice = written_twice(statement, element.position, point);
                }
                output.written[element.position] = true;
                output.numbers.set(element.position, again ? unbounded : numbers[place]);
            });
        });
    }

    Diagnostic written_twice(const Statement& statement, std::size_t position, const Point& point) const {
        std::vector<std::string> indices;
        for (const IndexId index : statement.store.target.indices())
            indices.push_back(fmt::format("{} = {}", statement.expressions[index].name, point[index]));
        return {.place = statement.place,
                .message = fmt::format("{} is written twice{}{}, so either value may end up in it",
                                       element_name(program_[statement.store.target.tensor], position),
                                       indices.empty() ? "" : ", the second time where ", fmt::join(indices, ", ")),
                .rule = "written-twice"};
    }

    const Program& program_;
    Tensors tensors_;
    const Options& options_;
    std::map<TensorId, const Statement*> last_writers_;
    std::map<TensorId, const Statement*> last_readers_;
    std::map<TensorId, Expected> outputs_; ///< those that still have statements to come
};

} // namespace

void evaluate(const Program& program, std::vector<std::vector<double>> inputs, const Options& options,
              const Deliver& deliver) {
    Evaluator evaluator(program, std::move(inputs), options);
    for (const Statement& statement : program.statements)
        evaluator.step(statement, deliver);
}

std::size_t element_count(const Tensor& tensor) {
    std::size_t count = 1;
    for (const std::int64_t extent : shape_of(tensor))
        count *= extent;
    return count;
}

std::string element_name(const Tensor& tensor, std::size_t position) {
    Shape subscripts = visible_shape(tensor);
    for (std::size_t axis = subscripts.size(); axis-- > 0;)
        position /= std::exchange(subscripts[axis], position % subscripts[axis]);
    return fmt::format("{}[{}]", tensor.name, fmt::join(subscripts, ", "));
}

} // namespace gemmery::reference
