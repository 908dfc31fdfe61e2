from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    """Imports inside functions and those for type checking count too."""
    graph = grimp.build_graph("vicinal", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # its error names the circle
    assert order.index("vicinal.errors") < order.index("vicinal.cli")
