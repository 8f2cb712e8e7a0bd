#include <fmt/format.h>

#include <charconv>
#include <cstring>
#include <numeric>
#include <set>

#include "core/ranks.hpp"
#include "io/genome_model.hpp"
#include "jobs/genome_figures.hpp"
#include "jobs/genome_files.hpp"
#include "jobs/genome_reads.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

/// The outcome of a read: its genome, or one past the last for `unclassified`.
class Outcomes {
 public:
  Outcomes(const genome::Model& model, bool call_all)
      : names(model.labels), counts(names.size() + 1), call_all_(call_all) {
    names.emplace_back("unclassified");
    none_ = std::ssize(names) - 1;
  }

  Index of(const genome::Call& call) const {
    return call.genome >= 0 && (call.confident || call_all_) ? call.genome : none_;
  }
  void count(const Batch& batch) {
    for (const genome::Call& call : batch.calls) ++counts[of(call)];
  }
  void sum_over(Ranks& ranks) {
    std::vector<double> sums(counts.begin(), counts.end());
    ranks.sum(sums);
    counts.assign(sums.begin(), sums.end());
  }
  Index total() const { return std::reduce(counts.begin(), counts.end()); }

  void summarise(Json& summary) const {
    summary["reads"] = total();
    summary["unclassified"] = counts.back();
    for (Index i = 0; i < none_; ++i) summary["counts"][names[i]] = counts[i];
  }

  /// Kraken's six columns. Labels have no taxonomy, so each is a species under the root.
  std::string kraken_report() const {
    std::string text;
    const auto row = [&](Index clade, Index own, char rank, Index number, std::string_view name) {
      const double percent =
          100 * static_cast<double>(clade) / static_cast<double>(std::max<Index>(total(), 1));
      text += fmt::format("{:6.2f}\t{}\t{}\t{}\t{}\t{}\n", percent, clade, own, rank, number, name);
    };
    row(counts.back(), counts.back(), 'U', 0, "unclassified");
    row(total() - counts.back(), 0, 'R', 1, "root");
    std::vector<Index> order(none_);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](Index i) { return counts[i]; });
    // Numbers from a billion up belong to no taxon of NCBI's.
    for (const Index i : order) {
      if (counts[i] > 0) row(counts[i], counts[i], 'S', 1000000000 + i, "  " + names[i]);
    }
    return text;
  }

  std::vector<std::string> names;
  std::vector<Index> counts;

 private:
  bool call_all_;
  Index none_ = 0;
};

/// As std::to_chars, but with no branch on the length of a small number, which none can predict.
/// It may write four bytes.
char* put_count(char* to, std::uint64_t value) {
  static constexpr auto texts = [] {
    std::array<std::array<char, 4>, 1000> all{};
    for (int i = 0; i < 1000; ++i) {
      const int length = 1 + (i > 9) + (i > 99);
      all[i][3] = static_cast<char>(length);
      for (int place = length, rest = i; place-- > 0; rest /= 10) {
        all[i][place] = static_cast<char>('0' + rest % 10);
      }
    }
    return all;
  }();
  if (value >= texts.size()) return std::to_chars(to, to + 20, value).ptr;
  std::memcpy(to, texts[value].data(), 4);
  return to + texts[value][3];
}

/// With two decimals. Rounding to an integer first is several times faster than printing a float.
char* put_score(char* to, double value) {
  *to = '-';
  to += value < 0;
  const std::uint64_t hundredths = static_cast<std::int64_t>(std::abs(value) * 200 + 1) / 2;
  to = put_count(to, hundredths / 100);
  put_count(to, 100 + hundredths % 100);
  *to = '.';
  return to + 3;
}

void format_rows(Batch& batch, const Outcomes& outcomes, std::size_t longest_label) {
  batch.text.resize(2 * batch.reads.names.size() + batch.calls.size() * (longest_label + 80));
  char* to = batch.text.data();
  for (Index i = 0; i < batch.reads.size(); ++i) {
    const genome::Call& call = batch.calls[i];
    const std::string_view name = batch.reads.name(i);
    // A spreadsheet would take such a name for a formula, or for the start of a quotation.
    const char first = name.empty() ? ' ' : name[0];
    if (first == '=' || first == '+' || first == '-' || first == '@' || first == '"') *to++ = '\'';
    to = std::ranges::copy(name, to).out;
    *to++ = '\t';
    to = std::ranges::copy(outcomes.names[outcomes.of(call)], to).out;
    *to++ = '\t';
    to = put_score(to, call.score);
    *to++ = '\t';
    to = put_score(to, call.margin);
    *to++ = '\t';
    to = put_count(to, call.kmers);
    *to++ = '\n';
  }
  batch.text.resize(to - batch.text.data());
}

/// The calls as columns, for a caller who wants no file.
class Columns {
 public:
  void add(const Batch& batch, const Outcomes& outcomes) {
    for (Index i = 0; i < batch.reads.size(); ++i) {
      const genome::Call& call = batch.calls[i];
      values_->insert(values_->end(), {static_cast<double>(outcomes.of(call)), call.score,
                                       call.margin, static_cast<double>(call.kmers)});
      names_.append(batch.reads.name(i)).push_back('\n');
    }
  }

  void hand_to(Report& report) {
    report.summary["names"] = std::move(names_);
    report.arrays["calls"] = values_->empty() ? Array({0, 4}, DType::float64)
                                              : Array({std::ssize(*values_) / 4, 4}, DType::float64,
                                                      values_->data(), values_);
  }

 private:
  std::shared_ptr<std::vector<double>> values_ = std::make_shared<std::vector<double>>();
  std::string names_;
};

/// The genome that surely has more than any other and than what is unknown, or else -1.
int leading_genome(const genome::Identification& found) {
  std::pair<double, int> best = {0, -1};
  if (!found.species.empty()) best = {found.species[0].share, found.species[0].genome};
  double unknown = found.unknown_share;
  for (const auto& range : found.undetermined) {
    best = std::max(best, {range.least, range.genome});
    unknown -= range.least;
  }
  return best.first > unknown ? best.second : -1;
}

/// The labels, with "A or B" for a genome that stands for its twins.
std::vector<std::string> names_in(const genome::Identification& found, const genome::Model& model) {
  std::vector<std::string> names = model.labels;
  for (const std::vector<int>& twins : found.twins) {
    std::set<std::string_view> labels;
    for (const int genome : twins) labels.insert(model.labels[genome]);
    names[twins[0]] = fmt::format("{}", fmt::join(labels, " or "));
  }
  return names;
}

Json read_options(const GenomeRequest& request) {
  return {{"model", request.model.string()}, {"reads", request.reads}, {"paired", request.paired}};
}

/// Only the first rank has outputs.
Path written_by(const Ranks& ranks, const Path& output) { return ranks.leads() ? output : Path(); }

}  // namespace

Report genome_classify(const GenomeRequest& request, const Execution& execution) {
  const Execution placed = on_device(request.device, execution);
  Ranks& ranks = Ranks::of(execution);
  Report report = {begin_genome_summary("classify", request, read_options(request))};
  report.summary["options"]["call_all"] = request.call_all;
  const std::string provenance = "skerry " + to_text(report.summary);
  const std::vector<Path> inputs = input_files(request);
  PendingFile table(written_by(ranks, request.output), inputs);
  // Readers of the table and the report allow no comments, so the run is recorded beside them.
  PendingFile record(table ? request.output.string() + ".json" : "", inputs);
  PendingFile kraken(written_by(ranks, request.report), inputs);
  PendingPlot plot(written_by(ranks, request.plot), inputs);
  const genome::Model model = io::read_genome_model(request.model);
  const genome::Classifier classifier(model, placed);

  Outcomes outcomes(model, request.call_all);
  const std::size_t longest_label = std::ranges::max(outcomes.names, {}, &std::string::size).size();
  std::optional<io::File> file;
  if (table) {
    file.emplace(table.staged(), io::File::Mode::replace)
        .append("read\tlabel\tscore\tmargin\tkmers\n");
  }
  Columns columns;
  BatchSteps steps = {.commit = [&](const Batch& batch, Index /*place*/) {
    outcomes.count(batch);
    if (request.output.empty()) columns.add(batch, outcomes);
  }};
  if (!request.output.empty()) {
    steps.prepare = [&](Batch& batch) { format_rows(batch, outcomes, longest_label); };
    steps.write = [&](std::string_view text) { file->append(text); };
  }
  classify_reads(request, classifier, placed, steps);
  outcomes.sum_over(ranks);

  outcomes.summarise(report.summary);
  kraken.write(outcomes.kraken_report());
  record.write(to_text(report.summary) + "\n");
  if (plot) {
    plot.publish({label_panel("Calls", "reads", outcomes.names,
                              {outcomes.counts.begin(), outcomes.counts.end()})},
                 provenance);
  }
  kraken.publish();
  record.publish();
  table.publish();
  if (!table) columns.hand_to(report);
  return report;
}

Report genome_identify(const GenomeRequest& request, const Execution& execution) {
  const Execution placed = on_device(request.device, execution);
  Ranks& ranks = Ranks::of(execution);
  Json summary = begin_genome_summary("identify", request, read_options(request));
  const std::string provenance = "skerry " + to_text(summary);
  const std::vector<Path> inputs = input_files(request);
  PendingFile output(written_by(ranks, request.output), inputs);
  PendingFile kraken(written_by(ranks, request.report), inputs);
  PendingPlot plot(written_by(ranks, request.plot), inputs);
  const genome::Model model = io::read_genome_model(request.model);

  Outcomes outcomes(model, false);
  genome::Census census(model, request.seed);
  const auto commit = [&](const Batch& batch, Index place) {
    outcomes.count(batch);
    census.skip_to(place);
    for (Index i = 0; i < batch.reads.size(); ++i) {
      census.add(batch.reads.sequence(i), batch.calls[i]);
    }
  };
  classify_reads(request, genome::Classifier(model, placed), placed, {.commit = commit});
  outcomes.sum_over(ranks);
  census.gather(execution);
  if (!ranks.leads()) return {};
  const Index kmers = census.kmers();
  const genome::Identification found = census.identify();
  execution.progress("identifying", 1);

  std::vector<std::string> names = names_in(found, model);
  const int leader = leading_genome(found);
  summary["label"] = leader < 0 ? "unknown" : names[leader];
  std::vector<double> shares(names.size() + 1);
  summary["least_shares"] = Json::object();
  summary["misfits"] = Json::object();
  for (const auto& species : found.species) {
    summary["shares"][names[species.genome]] = shares[species.genome] = species.share;
    summary["least_shares"][names[species.genome]] = species.least_share;
    summary["misfits"][names[species.genome]] = species.misfit;
  }
  summary["shares"]["unknown"] = shares.back() = found.unknown_share;
  summary["ranges"] = Json::object();
  for (const auto& range : found.undetermined) {
    summary["ranges"][names[range.genome]] = {range.least, range.most};
  }
  summary["mixture"] =
      !found.undetermined.empty() || found.species.size() + (found.unknown_share >= 0.1) > 1;
  summary["rough"] = found.rough;
  summary["kmers"] = kmers;
  outcomes.summarise(summary);
  if (found.species.empty() && found.undetermined.empty() && kmers < 50000) {
    execution.note("fewer than 50,000 bases may be too few to name a species");
  }
  kraken.write(outcomes.kraken_report());
  output.write(to_text(summary) + "\n");
  if (plot) {
    names.emplace_back("unknown");
    const char* title = found.rough ? "Sample: unknown may hold a known species" : "Sample";
    plot.publish({label_panel(title, "share of the bases", names, shares)}, provenance);
  }
  kraken.publish();
  output.publish();
  return {summary};
}

}  // namespace skerry::jobs
