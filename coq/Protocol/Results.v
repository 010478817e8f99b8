(** A register that only one warp operation writes holds what that operation last gave ([result_kept]). *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Proof.Transitions Protocol.History.
Import ListNotations.

Section Register.
  Variables (c : context) (at_site : site) (x : register).

  (** The warp operations at [at_site] write [x], and nothing else does. *)
  Fixpoint sole_writer (s : stmt) : bool :=
    match s with
    | Seq a b | If _ a b => sole_writer a && sole_writer b
    | Loop inner | Block _ inner => sole_writer inner
    | Assign y _ | Havoc y _ | Load _ y _ | Update _ y _ _ _ => negb (x =? y)%positive
    | Meet site y mask _ _ _ =>
        eqb (match y with Some y => x =? y | None => false end)%positive
            (match mask with Some _ => site =? at_site | None => false end)%positive
    | _ => true
    end.

  Definition keeps_result (actions : list action) (r : registers) : Prop :=
    let after := history actions (stamp (warp_at at_site)) in
    (0 < after)%Z -> nth_error actions (Z.to_nat after) = Some (Left (get r x)).

  (** The exception is the moment of leaving a meeting. *)
  Fixpoint kept_during (actions : list action) (log : list transition) : Prop :=
    match log with
    | [] => True
    | m :: rest => (doing m = Skip \/ keeps_result actions (on_entry m)) /\ kept_during (actions ++ [performed m]) rest
    end.

  Lemma kept_during_app log more : forall actions,
    kept_during actions (log ++ more) <-> kept_during actions log /\ kept_during (actions ++ map performed log) more.
  Proof.
    induction log as [| m log step]; intros actions; simpl; [rewrite app_nil_r | rewrite step, <- app_assoc]; tauto.
  Qed.

  Lemma keeps_past actions r r' a : keeps_result actions r -> marked (warp_at at_site) a = false ->
    get r' x = get r x -> keeps_result (actions ++ [a]) r'.
  Proof.
    unfold keeps_result. rewrite history_last. cbn [note stamp]. intros kept -> -> found%kept.
    rewrite nth_error_app1; [assumption | apply nth_error_Some]. now rewrite found.
  Qed.

  Lemma keeps_other actions r y v : keeps_result actions r -> negb (x =? y)%positive = true ->
    keeps_result actions (set r y v).
  Proof. unfold keeps_result. rewrite get_set. now destruct (x =? y)%positive. Qed.

  Definition kept_after (actions : list action) (o : outcome) : Prop :=
    match o with Ends r | Exits _ r => keeps_result actions r | Stops => True end.

  Lemma meeting_keeps actions r site y mask what offer lane v :
    sole_writer (Meet site y mask what offer lane) = true -> keeps_result actions r ->
    keeps_result ((actions ++ [performed (arriving c r site y mask what offer lane)]) ++ [Left v]) (receive y v r).
  Proof.
    intros same%eqb_prop kept. set (a := performed _).
    replace (match mask with Some _ => _ | None => _ end) with (marked (warp_at at_site) a) in same by now destruct mask.
    destruct (marked _ a) eqn:here.
    - destruct y as [y|]; [| discriminate]. intros _. cbn [receive]. rewrite get_set, same, !history_last.
      cbn [note stamp]. rewrite here, history_clock. cbn [marked mark_of].
      rewrite nth_error_app2; rewrite app_length; simpl length; [| lia]. now replace (_ - _) with 0 by lia.
    - apply (keeps_past _ r); [now apply (keeps_past _ r) | reflexivity |].
      destruct y; [cbn [receive]; now rewrite get_set, same | reflexivity].
  Qed.

  Lemma performs_keeps s r log o : performs c s r log o -> sole_writer s = true ->
    forall actions, keeps_result actions r -> kept_during actions log /\ kept_after (actions ++ map performed log) o.
  Proof.
    induction 1; intros sole actions kept; pose proof sole as whole; cbn [sole_writer] in sole;
      rewrite ?andb_true_iff in sole; rewrite ?kept_during_app, ?map_app, ?app_assoc;
      cbn [kept_during kept_after map]; rewrite ?app_nil_r; auto using keeps_other.
    all: try match goal with
      | first : _ -> forall _, _ -> _ /\ kept_after _ (Ends _), second : _ -> forall _, _ -> _ /\ kept_after _ ?o
        |- _ /\ kept_after _ ?o =>
          destruct (first ltac:(tauto) _ kept) as [? next]; specialize (second ltac:(tauto) _ next); tauto
      | step_ : _ -> forall _, _ -> _ /\ kept_after _ ?o |- _ /\ kept_after _ ?o =>
          apply step_; [try destruct (truth _); tauto | assumption]
      end.
    - split; [auto|].
      match goal with stepped : step _ _ _ = _ |- _ =>
        destruct s; try discriminate; unfold step in stepped; cbn [todo values] in stepped;
        try destruct (fits _ _); try discriminate; injection stepped as <- <- end;
        apply (keeps_past _ r); auto; rewrite get_set; cbn [sole_writer] in sole; now destruct (x =? _)%positive.
    - split; [auto 6|]. change [?a; ?b] with ([a] ++ [b]). rewrite app_assoc. now apply meeting_keeps.
    - match goal with step_ : _ -> forall _, _ -> _ /\ kept_after _ ?o |- _ =>
        specialize (step_ sole _ kept); destruct o; try assumption end.
      cbn [caught]. now destruct (_ =? name)%positive.
  Qed.

  Theorem result_kept body actions past m rest : sole_writer body = true ->
    is_log c body actions (past ++ m :: rest) -> doing m <> Skip -> keeps_result (map performed past) (on_entry m).
  Proof.
    intros sole (o & later & _ & runs_ & _) acting.
    apply performs_keeps with (actions := []) in runs_ as [[_ [[|] _]]%kept_during_app _]; try easy.
    simpl. now rewrite sole.
  Qed.
End Register.
