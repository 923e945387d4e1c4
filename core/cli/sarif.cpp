#include "sarif.hpp"

#include <algorithm>
#include <cctype>

namespace gemmery::cli {
namespace {

Value one(std::string_view key, Value value) { return Value::table({{key, std::move(value)}}); }

Value list_of(Value value) { return Value::list().push(std::move(value)); }

std::string uri_of(std::string_view path) {
    std::string uri = path.starts_with('/') ? "file://" : "";
    for (const unsigned char c : path)
        uri += std::isalnum(c) != 0 || std::string_view("/-._~").find(static_cast<char>(c)) != std::string_view::npos
                   ? std::string(1, static_cast<char>(c))
                   : fmt::format("%{:02X}", c);
    return uri;
}

Value location_of(const Value& diagnostic) {
    Value physical = one("artifactLocation", one("uri", uri_of(diagnostic["file"].text())));
    if (diagnostic["line"].integer() != 0)
        physical.set("region",
                     Value::table({{"startLine", diagnostic["line"]},
                                   {"startColumn", std::max<std::int64_t>(diagnostic["column"].integer(), 1)}}));
    else if (const Value* offset = diagnostic.find("offset"))
        physical.set("address", Value::table({{"offsetFromParent", *offset}, {"kind", "instruction"}}));
    Value location = one("physicalLocation", std::move(physical));
    if (const Value* kernel = diagnostic.find("kernel"))
        location.set("logicalLocations", list_of(Value::table({{"name", *kernel}, {"kind", "function"}})));
    return location;
}

/// What a result and a notification share.
Value report_of(const Value& diagnostic) {
    Value report = Value::table({{"level", diagnostic["severity"]}, {"message", one("text", diagnostic["message"])}});
    if (!diagnostic["file"].text().empty())
        report.set("locations", list_of(location_of(diagnostic)));
    return report;
}

Value result_of(const Value& finding) {
    Value related = Value::list();
    for (const Value& note : finding["notes"].items())
        related.push(location_of(note).set("id", related.items().size()).set("message", one("text", note["message"])));
    return report_of(finding).set("ruleId", finding["rule"]).set("relatedLocations", std::move(related));
}

} // namespace

Value to_sarif(const Value& result) {
    Value results = Value::list();
    Value rules = Value::table();
    for (const char* kind : {"findings", "gaps"})
        for (const Value& finding : result[kind].items()) {
            results.push(result_of(finding));
            rules.set(finding["rule"].text(), one("id", finding["rule"]));
        }
    Value notifications = Value::list();
    for (const Value& error : result["errors"].items())
        notifications.push(report_of(error));

    const Value invocation = Value::table({{"executionSuccessful", result["errors"].items().empty()},
                                           {"exitCode", result["status"]},
                                           {"toolExecutionNotifications", std::move(notifications)}});
    Value run = one("tool", one("driver", Value::table({{"name", "gemmery"}, {"rules", Value::list(rules.items())}})));
    run.set("invocations", list_of(invocation)).set("results", std::move(results));
    Value log = Value::table({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"}, {"version", "2.1.0"}});
    log.set("runs", list_of(std::move(run)));
    return log;
}

} // namespace gemmery::cli
