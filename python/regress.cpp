#include "jobs/regress.hpp"

#include "bindings.hpp"

namespace skerry::python {
namespace {

using jobs::RegressRequest;

template <class T>
using Flat = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void set_sparse(RegressRequest& self, Index rows, Index columns, bool by_rows,
                const Flat<Index>& starts, const Flat<std::int32_t>& indices, nb::handle values) {
  self.data = regress::Sparse{
      rows,
      columns,
      by_rows,
      {starts.data(), starts.size()},
      {indices.data(), indices.size()},
      std::get<Array>(to_source(values)),
      std::make_shared<std::pair<Flat<Index>, Flat<std::int32_t>>>(starts, indices)};
}

void add_column(RegressRequest& self, const std::string& name, const Flat<double>& numbers,
                const std::vector<std::string>& texts) {
  if (!std::holds_alternative<io::Table>(self.data)) {
    self.data = io::Table{"the data frame", static_cast<Index>(numbers.size())};
  }
  std::get<io::Table>(self.data).columns.push_back(
      {name, {numbers.data(), numbers.data() + numbers.size()}, texts});
}

template <class T>
void bind_option(nb::class_<RegressRequest>& request, const char* name,
                 T regress::Options::*member) {
  request.def_prop_rw(
      name, [member](const RegressRequest& self) { return self.options.*member; },
      [member](RegressRequest& self, const T& value) { self.options.*member = value; });
}

}  // namespace

void bind_regression(nb::module_& module) {
  using regress::Options;
  nb::class_<RegressRequest> request(module, "RegressRequest");
  request.def(nb::init<>())
      .def("set_file", [](RegressRequest& self, const jobs::Path& path) { self.data = path; })
      .def("set_dense",
           [](RegressRequest& self, nb::handle values, bool column_major) {
             self.data = regress::Dense{std::get<Array>(to_source(values)), column_major};
           })
      .def("set_sparse", set_sparse)
      .def("add_column", add_column);
  for (const auto& [name, member] : {std::pair{"target", &RegressRequest::target},
                                     {"weights", &RegressRequest::weights},
                                     {"fold_ids", &RegressRequest::fold_ids},
                                     {"penalty_factors", &RegressRequest::penalty_factors},
                                     {"lower", &RegressRequest::lower},
                                     {"upper", &RegressRequest::upper}}) {
    request.def_prop_rw(
        name, [source = member](const RegressRequest& self) { return (self.*source).index() != 0; },
        [source = member](RegressRequest& self, nb::handle value) {
          self.*source = to_source(value);
        });
  }
  request.def_rw("drop", &RegressRequest::drop)
      .def_rw("categorical", &RegressRequest::categorical)
      .def_rw("header", &RegressRequest::header)
      .def_rw("memory_limit", &RegressRequest::memory_limit)
      .def_rw("model", &RegressRequest::model)
      .def_rw("solver", &RegressRequest::solver)
      .def_rw("storage", &RegressRequest::storage)
      .def_rw("device", &RegressRequest::device)
      .def_rw("model_file", &RegressRequest::model_file)
      .def_rw("model_text", &RegressRequest::model_text)
      .def_rw("choice", &RegressRequest::choice)
      .def_rw("output", &RegressRequest::output)
      .def_rw("plot", &RegressRequest::plot);
  bind_option(request, "l1_ratio", &Options::l1_ratios);
  bind_option(request, "lambdas", &Options::lambdas);
  bind_option(request, "lambda_count", &Options::lambda_count);
  bind_option(request, "lambda_min_ratio", &Options::lambda_min_ratio);
  bind_option(request, "standardize", &Options::standardize);
  bind_option(request, "intercept", &Options::intercept);
  bind_option(request, "tolerance", &Options::tolerance);
  bind_option(request, "max_iterations", &Options::max_iterations);
  bind_option(request, "omega", &Options::omega);
  bind_option(request, "gamma", &Options::gamma);
  bind_option(request, "pilot_lambda", &Options::pilot_lambda);
  bind_option(request, "lambda2", &Options::lambda2);
  bind_option(request, "theta", &Options::theta);
  bind_option(request, "folds", &Options::folds);
  bind_option(request, "seed", &Options::seed);
  for (const auto& [name, function] :
       {std::pair{"regress_fit", &run<jobs::regress_fit, RegressRequest>},
        {"regress_cv", &run<jobs::regress_cv, RegressRequest>},
        {"regress_predict", &run<jobs::regress_predict, RegressRequest>},
        {"regress_solve", &run<jobs::regress_solve, RegressRequest>}}) {
    module.def(name, function, nb::arg("request"), nb::arg("threads"), nb::arg("progress").none());
  }
}

}  // namespace skerry::python
