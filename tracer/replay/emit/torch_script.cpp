#include "replay/emit/torch_script.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "replay/emit/contents.hpp"
#include "replay/emit/source.hpp"
#include "replay/plan/torch_calls.hpp"

namespace lockstep::replay {
namespace {

constexpr std::string_view imports = R"(import math
import os
import sys
import time

import torch
import torch.distributed as dist

rank = int(os.environ.get("RANK", 0))
if os.environ.get("WORLD_SIZE") != "{0}":
    sys.exit("This needs {0} ranks under torchrun.")
)";

constexpr std::string_view on_gloo = R"(dist.init_process_group("gloo")
)";

constexpr std::string_view on_nccl = R"py(if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,cuda:nccl")
    device = "cuda"
else:
    print(f"rank {rank}: there is no GPU for each rank, so gloo stands in for NCCL", file=sys.stderr)
    dist.init_process_group("gloo")
    device = "cpu"
)py";

constexpr std::string_view helpers = R"(

def filled(shape, **kind):
    return torch.empty(shape, **kind).copy_((1 + (rank * 10 + torch.arange(math.prod(shape))) % 30).view(shape))


def show(name, value):
    values = torch.cat([each.flatten()[:9] for each in value]) if isinstance(value, list) else value.flatten()
    sys.stdout.write(f"rank {rank}: {name} = {values[:8].tolist()}{' ...' * (len(values) > 8)}\n")
    sys.stdout.flush()
)";

constexpr std::string_view ending = R"(

try:
    main()
except Exception:
    time.sleep(1)  # lets the other ranks get as far as they can
    raise
dist.destroy_process_group()
)";

struct Caller {
    Step step;
    int32_t rank = 0;
    Fingerprint arguments;
    TorchCall call;
};

// One line of source, through which all ranks with the same function go, so that they also share a call site.
struct Statement {
    int number = 0;
    std::vector<Caller> callers;

    [[nodiscard]] const TorchCall& any() const { return callers[0].call; }
    [[nodiscard]] std::string work() const { return fmt::format("work{}", number); }
    [[nodiscard]] std::string operand(size_t position) const {
        if (any().operands.size() == 1) return fmt::format("tensor{}", number);
        const bool input_first = any().function == "gather";
        return fmt::format("{}{}", (position == 0) == input_first ? "input" : "output", number);
    }
};

std::string list_of(const std::vector<int64_t>& numbers) { return "[" + joined(as_text(numbers)) + "]"; }

// Without the blank line at the start, and with adjacent blocks for the same ranks made one.
Lines tidied(const Lines& lines) {
    Lines result;
    std::string_view block;
    for (const std::string& line : lines) {
        if (line == block && (line.empty() || line.starts_with("if "))) continue;
        if (!line.starts_with(' ')) block = line;
        result.push_back(line);
    }
    return result.empty() ? Lines{"pass"} : result;
}

class TorchScript {
public:
    explicit TorchScript(const Plan& plan)
        : plan_{plan}, calls_{plan}, python_{python_dialect()}, source_{plan, *python_} {}

    std::string write() && {
        calls_.require_equivalents();
        const std::vector<SharedStep> steps = readable_steps(plan_);
        for (const uint32_t comm : calls_.groups()) write_group(comm);
        for (const SharedStep& step : steps) step.wait ? write_waits(step) : write_calls(step);

        Lines heading = heading_of(plan_);
        for (const std::string& lack : gloo_lacks_) heading.push_back("gloo lacks " + lack + ", and will refuse it.");
        // Python looks for the name of an encoding in the first two lines, so the trace's text comes after those.
        return fmt::format(
            "# torchrun --standalone --nproc-per-node {} THIS_FILE.py\n#\n# {}\n{}{}{}\n\ndef main():\n{}{}",
            plan_.ranks(), joined(heading, "\n# "), fmt::format(imports, plan_.ranks()),
            calls_.wants_nccl() ? on_nccl : on_gloo, helpers, indented(tidied(source_.lines())), ending);
    }

private:
    void write_group(uint32_t comm) {
        std::vector<int64_t> ranks{plan_.comms[comm].ranks.begin(), plan_.comms[comm].ranks.end()};
        std::ranges::sort(ranks);
        groups_[comm] = fmt::format("group{}", groups_.size() + 1);
        source_.add({"", source_.comment(plan_.comms[comm].name),
                     fmt::format("{} = dist.new_group({})", groups_[comm], list_of(ranks))});
    }

    // Ranks that were in different calls of one function keep different lines.
    [[nodiscard]] bool share_a_line(const Caller& one, const Caller& other) const {
        const bool are_different_calls =
            plan_.finding == Kind::call_mismatch && plan_.call_of(one.step).site != plan_.call_of(other.step).site;
        return one.call.function == other.call.function && one.call.asynchronous == other.call.asynchronous &&
               !are_different_calls;
    }

    void write_calls(const SharedStep& shared) {
        std::vector<std::vector<Caller>> lines;
        for (const uint32_t index : shared.calls) {
            const Step step{shared.collective, index};
            Caller caller{step, plan_.call_of(step).rank, uncorrected(plan_.arguments[plan_.call_of(step).passed])};
            caller.call = calls_.call_for(step, caller.arguments, false);
            if (caller.call.function.empty()) continue;
            if (!caller.call.gloo_lacks.empty()) gloo_lacks_.insert(caller.call.gloo_lacks);
            auto line =
                std::ranges::find_if(lines, [&](const auto& others) { return share_a_line(others[0], caller); });
            if (line == lines.end()) line = lines.emplace(line);
            line->push_back(std::move(caller));
        }
        for (std::vector<Caller>& callers : lines) {
            statements_.push_back({static_cast<int>(statements_.size()) + 1, std::move(callers)});
            write_statement(statements_.back());
        }
    }

    [[nodiscard]] std::string operand_code(const Caller& caller, const TorchOperand& operand) const {
        if (operand.arrangement == Arrangement::none) return "None";
        const std::string kind =
            fmt::format("dtype=torch.{}{}", torch_name(operand.dtype),
                        calls_.carrier_of(caller.step, true) == Carrier::nccl ? ", device=device" : "");
        const auto made = [&](const std::string& shape) {
            return fmt::format("{}({}, {})", operand.is_input ? "filled" : "torch.zeros", shape, kind);
        };
        const TorchTensor& first = operand.tensors[0];
        Lines shapes;
        int64_t elements = 0;
        for (const TorchTensor& tensor : operand.tensors) {
            shapes.push_back(list_of(tensor.shape));
            elements += tensor.elements();
        }
        if (operand.arrangement == Arrangement::joined) return made(list_of({elements}));
        if (operand.arrangement == Arrangement::list) {
            return std::ranges::count(shapes, shapes[0]) == std::ssize(shapes)
                       ? fmt::format("[{} for _ in range({})]", made(shapes[0]), shapes.size())
                       : fmt::format("[{} for shape in [{}]]", made("shape"), joined(shapes));
        }
        if (!first.strides.empty()) {
            return fmt::format("{}.as_strided({}, {})", made(list_of({first.extent()})), shapes[0],
                               list_of(first.strides));
        }
        const std::optional<Lines> values = literal_input(
            plan_, plan_.call_of(caller.step), traffic_of(caller.arguments, plan_.seat_of(caller.step)).input);
        if (!operand.is_input || !values || values->empty()) return made(shapes[0]);
        return fmt::format("torch.tensor([{}], {}){}", joined(*values), kind,
                           first.shape.size() == 1 ? "" : ".view(" + shapes[0] + ")");
    }

    [[nodiscard]] Lines keywords_code(const Statement& statement) const {
        std::map<std::string_view, ByRank<std::string>> keywords;
        for (const Caller& caller : statement.callers) {
            for (const TorchKeyword& keyword : caller.call.keywords) {
                keywords[keyword.name][caller.rank] = keyword.is_list           ? list_of(keyword.numbers)
                                                      : keyword.numbers.empty() ? "dist.ReduceOp." + keyword.attribute
                                                                                : std::to_string(keyword.numbers[0]);
            }
        }
        Lines code;
        for (auto& [name, values] : keywords) {
            for (const Caller& caller : statement.callers) values.try_emplace(caller.rank, "None");
            code.push_back(fmt::format("{}={}", name, source_.choice(values)));
        }
        const Step step = statement.callers[0].step;
        const uint32_t comm = plan_.collectives[step.collective].comm;
        if (groups_.contains(comm)) code.push_back("group=" + groups_.at(comm));
        if (plan_.comms[comm].source == Source::unused) code.emplace_back("group=dist.GroupMember.NON_GROUP_MEMBER");
        if (statement.any().asynchronous && !plan_.is_message(step)) code.emplace_back("async_op=True");
        return code;
    }

    void write_statement(const Statement& statement) {
        const Step step = statement.callers[0].step;
        const uint32_t site = plan_.call_of(step).site;
        source_.add({"", source_.comment(plan_.name_of(step) + (site == no_id ? "" : ", from " + plan_.sites[site]))});
        Lines arguments;
        for (size_t position = 0; position < statement.any().operands.size(); ++position) {
            ByRank<std::string> definitions;
            arguments.push_back(statement.operand(position));
            for (const Caller& caller : statement.callers) {
                definitions[caller.rank] =
                    fmt::format("{} = {}", arguments.back(), operand_code(caller, caller.call.operands[position]));
            }
            source_.add_for_each(definitions);
        }
        for (const std::string& keyword : keywords_code(statement)) arguments.push_back(keyword);

        std::vector<int32_t> ranks;
        ByRank<std::string> afterwards;
        for (const Caller& caller : statement.callers) {
            ranks.push_back(caller.rank);
            statement_of_[{caller.step.collective, caller.step.call}] = statements_.size() - 1;
            if (!caller.call.asynchronous) add_show(statement, caller, afterwards);
            if (plan_.call_of(caller.step).changes_input) add_change_of_input(statement, caller, afterwards);
        }
        source_.add_for(ranks,
                        {fmt::format("{}dist.{}({})", statement.any().asynchronous ? statement.work() + " = " : "",
                                     statement.any().function, joined(arguments))});
        source_.add_for_each(afterwards);
    }

    static void add_show(const Statement& statement, const Caller& caller, ByRank<std::string>& statements) {
        const std::vector<TorchOperand>& operands = caller.call.operands;
        const auto output = std::ranges::find_if(operands, &TorchOperand::is_output);
        if (output == operands.end()) return;
        statements[caller.rank] = fmt::format(R"(show("{0}", {0}))", statement.operand(output - operands.begin()));
    }

    static void add_change_of_input(const Statement& statement, const Caller& caller, ByRank<std::string>& statements) {
        const std::vector<TorchOperand>& operands = caller.call.operands;
        const auto input = std::ranges::find_if(operands, &TorchOperand::is_input);
        if (input == operands.end() || !caller.call.asynchronous) return;
        statements[caller.rank] = fmt::format("{}{}.fill_(99)", statement.operand(input - operands.begin()),
                                              input->arrangement == Arrangement::list ? "[0]" : "");
    }

    void write_waits(const SharedStep& shared) {
        ByRank<std::string> waits;
        ByRank<std::string> shows;
        for (const uint32_t index : shared.calls) {
            const auto found = statement_of_.find({shared.collective, index});
            if (found == statement_of_.end()) continue;
            const Statement& statement = statements_[found->second];
            const Caller& caller =
                *std::ranges::find(statement.callers, index, [](const Caller& each) { return each.step.call; });
            if (!caller.call.asynchronous) continue;
            // A rank outside the group gets no Work.
            if (!plan_.is_outsider(plan_.collectives[shared.collective], index)) {
                waits[caller.rank] = statement.work() + ".wait()";
            }
            add_show(statement, caller, shows);
        }
        if (!waits.empty()) source_.add({""});
        source_.add_for_each(waits);
        source_.add_for_each(shows);
    }

    const Plan& plan_;
    TorchCalls calls_;
    std::unique_ptr<Dialect> python_;  // for conditions and comments
    SourceBuilder source_;
    std::map<uint32_t, std::string> groups_;  // by communicator
    std::vector<Statement> statements_;
    std::map<std::pair<uint32_t, uint32_t>, size_t> statement_of_;  // by collective and call
    std::set<std::string> gloo_lacks_;
};

}  // namespace

std::string torch_script(const Plan& plan) { return TorchScript{plan}.write(); }

}  // namespace lockstep::replay
