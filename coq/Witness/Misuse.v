(** Tests two entries of a log against each rule of [well_used]. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.GateWaits Kernel.Gates.
Local Open Scope Z_scope.

Definition is_allowed (op : operation) (amount bytes : Z) (s : gate_state) (offset : Z) : bool :=
  match op with
  | Open _ => negb (is_open s) && (0 <? amount) && (amount <=? largest_count)
  | Signal Named _ _ _ =>
      (0 <=? offset) && (offset <? 16) && (0 <? amount) && (amount mod 32 =? 0) &&
        ((arrived s =? 0) || (amount =? expected s))
  | Signal (InMemory _) _ _ _ =>
      is_open s && (arrived s + amount <=? expected s) && (negb (0 <? amount) || observed s) &&
        ((bytes =? 0) || (Z.abs (owed_bytes s + bytes) <=? largest_count))
  | Close _ | Await (InMemory _) _ _ => is_open s
  | _ => true
  end.

Lemma allowed_found op amount bytes s offset :
  allowed op amount bytes s offset -> is_allowed op amount bytes s offset = true.
Proof.
  destruct op as [| | [] | [] | | | | | | |]; cbn [allowed is_allowed]; try easy;
    rewrite ?andb_true_iff, ?orb_true_iff, ?negb_true_iff, ?Z.eqb_eq, ?Z.leb_le, ?Z.ltb_lt, ?Z.ltb_ge; try tauto.
  destruct (Z.lt_ge_cases 0 amount); tauto.
Qed.

Section Misuse.
  Variables (size : Z) (L : launch) (log : list entry).
  Local Notation X := (execution_of L log).
  Local Notation E := (entry_at log).

  Definition is_in_reach (op : operation) (g : gate) (t : thread) : bool :=
    match op with Signal (InMemory _) _ _ _ => owner g / size =? block t / size | _ => owner g =? block t end.

  Definition misuses (S : survey) (x y : entry) : bool :=
    match op_of y, gate_in y with
    | Some op, Some g =>
        negb (is_allowed op (operand_of y 2) (operand_of y 3) (found S y) (gate_offset g)) ||
        negb (is_in_reach op g (who y)) ||
        match gate_of g with Named => true | _ => false end && arrives_at g x && arrives_at g y &&
          in_thread_order x y &&
          (round (found S x) =? round (found S y))
    | Some op, None =>
        (is_cluster_arrival op || is_cluster_wait op) &&
        negb (ordinal X is_cluster_arrival (event_of y) =? ordinal X is_cluster_wait (event_of y) + Z.b2z
          (is_cluster_wait op))
    | None, _ => false
    end.

  Hypothesis log_valid : valid L log.

  Theorem misuses_sound e f : misuses (survey_of log) (E e) (E f) = true -> ~ well_used size X (history_of log).
  Proof.
    unfold misuses. rewrite <- (operation_at_eq L), <- (gate_at_eq L), <- !(operand_eq L), who_entry_at, entry_at_event
      by easy.
    assert (forall e g, gate_at X e = Some g -> finds X (history_of log) e g (found_in log (E e))) as state
      by (intros; now apply finds_iff).
    destruct (operation_at X f) as [op |] eqn:done; [| easy].
    destruct (gate_at X f) as [g |] eqn:gated; intros fault [lawful once near halves].
    - specialize (near f g gated). rewrite done in near. cbn [found survey_of] in fault.
      rewrite (allowed_found _ _ _ _ _ (lawful f op g _ done (state f g gated))) in fault.
      replace (is_in_reach _ _ _) with true in fault
        by (symmetry; destruct op as [| | [] | | | | | | | |]; now apply Z.eqb_eq).
      cbn [negb orb] in fault. unfold in_thread_order, index in fault.
      rewrite !andb_true_iff, !(arrives_at_iff L), same_thread_iff, !who_entry_at, !entry_at_event, Nat.ltb_lt,
        Z.eqb_eq in fault by easy.
      destruct fault as [[[[named first] second] [own order]] same].
      rewrite (once e f g _ _ ltac:(now destruct (gate_of g)) first second own (state e g (proj1 first))
        (state f g gated) same) in order. lia.
    - apply andb_prop in fault as [half uneven]. now rewrite (halves f op done half), Z.eqb_refl in uneven.
  Qed.
End Misuse.
