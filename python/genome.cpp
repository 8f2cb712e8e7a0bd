#include "jobs/genome.hpp"

#include "bindings.hpp"

namespace skerry::python {

using jobs::GenomeRequest;

void bind_genomes(nb::module_& module) {
  nb::class_<jobs::GenomeFile>(module, "GenomeFile").def(nb::init<std::string, jobs::Path>());
  nb::class_<GenomeRequest>(module, "GenomeRequest")
      .def(nb::init<>())
      .def_rw("genomes", &GenomeRequest::genomes)
      .def_rw("encoding", &GenomeRequest::encoding)
      .def_rw("neurons", &GenomeRequest::neurons)
      .def_rw("format", &GenomeRequest::format)
      .def_rw("split", &GenomeRequest::split)
      .def_rw("model", &GenomeRequest::model)
      .def_rw("reads", &GenomeRequest::reads)
      .def_rw("sequences", &GenomeRequest::sequences)
      .def_rw("paired", &GenomeRequest::paired)
      .def_rw("call_all", &GenomeRequest::call_all)
      .def_rw("report", &GenomeRequest::report)
      .def_rw("test", &GenomeRequest::test)
      .def_rw("read_length", &GenomeRequest::read_length)
      .def_rw("error_rate", &GenomeRequest::error_rate)
      .def_rw("device", &GenomeRequest::device)
      .def_rw("seed", &GenomeRequest::seed)
      .def_rw("output", &GenomeRequest::output)
      .def_rw("plot", &GenomeRequest::plot);
  for (const auto& [name, job] :
       {std::pair("genome_train", &run<jobs::genome_train, GenomeRequest>),
        std::pair("genome_classify", &run<jobs::genome_classify, GenomeRequest>),
        std::pair("genome_identify", &run<jobs::genome_identify, GenomeRequest>),
        std::pair("genome_evaluate", &run<jobs::genome_evaluate, GenomeRequest>),
        std::pair("genome_export", &run<jobs::genome_export, GenomeRequest>)}) {
    module.def(name, job, nb::arg("request"), nb::arg("threads"), nb::arg("progress").none());
  }
}

}  // namespace skerry::python
