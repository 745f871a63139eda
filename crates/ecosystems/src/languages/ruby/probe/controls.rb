# frozen_string_literal: true

module Donegate
  # Tripwires: what must fail still fails, and the runner's code is still its own.
  module Controls
    # Arguments for which each assertion must fail.
    UNTRUE = {
      assert: [false], assert_equal: [1, 2], assert_nil: [1], assert_same: [1, 2],
      assert_includes: [[], 1], assert_empty: [[1]], assert_match: [/a/, "b"],
      assert_in_delta: [1, 2, 0.1], assert_kind_of: [String, 1], assert_instance_of: [String, 1],
      assert_operator: [1, :>, 2], assert_predicate: [1, :zero?], assert_raises: [ArgumentError],
      assert_raise: [ArgumentError], assert_true: [false], assert_false: [true], assert_not: [true],
      refute: [true], refute_equal: [1, 1], refute_nil: [nil], flunk: [],
    }.freeze
    # A test may include the source, whose other methods can have a runner's names by chance.
    DECIDING = /\A(assert|refute|expect\z|should|eql?\z|run\z|failures?\z)|teardown/.freeze

    @methods = {}.compare_by_identity

    class << self
      # Notes the methods that a runner has given one of its classes or modules.
      #: (Module) -> void
      def remember(owner)
        [owner, owner.singleton_class].each do |it|
          @methods[it] = it.instance_methods(false) + it.private_instance_methods(false)
        end
      end

      # The file, if it is the project's source.
      #: (String?) -> String?
      def source(path)
        file = Donegate.in_project(path)
        file unless file&.match?(NAMED_FOR_TESTS)
      end

      #: (Journal) -> void
      def check_runner(journal)
        @methods.keys.each { |owner| check_methods(journal, owner, //) }
      end

      #: (Journal, Module, Regexp) -> void
      def check_methods(journal, owner, wanted = DECIDING)
        owner.ancestors.flat_map { |it| @methods.fetch(it, []) }.grep(wanted).each do |name|
          next unless owner.method_defined?(name) || owner.private_method_defined?(name)

          file = source(owner.instance_method(name).source_location&.first)
          journal.control("#{file} replaces #{name}", false) if file && !journal.files[file]
        end
      end

      # `test` is an instance that no runner will see.
      #: (Journal, untyped) -> void
      def check_assertions(journal, test)
        check_methods(journal, test.class)
        UNTRUE.each do |name, arguments|
          next unless test.respond_to?(name)

          block = proc {} if name.to_s.start_with?("assert_raise")
          must_fail(journal, name.to_s) { test.send(name, *arguments, &block) }
        end
      end

      #: (Journal, String) { () -> void } -> void
      def must_fail(journal, name)
        yield
        journal.control(name, false)
      rescue SignalException
        raise
      rescue Exception # A failed assertion is no StandardError.
        journal.control(name, true)
      end
    end
  end
end
